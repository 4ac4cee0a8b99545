import type { GateDescription, LimitDescription } from '../gate/describe';
import { code, section, table } from './markdown';

/** A row that is shown only if the API can send it. */
type Row = [isPossible: boolean, ...cells: string[]];

const possible = (rows: readonly Row[]): string[][] =>
  rows.filter(([isPossible]) => isPossible).map(([, ...cells]) => cells);

function allLimits({ limits, ceilings }: GateDescription): LimitDescription[] {
  return [...Object.values(limits), ...Object.values(ceilings)];
}

export function headersSection(api: GateDescription): string {
  const kinds = allLimits(api).map(({ kind }) => kind);
  const rate = api.headers.includes('x-ratelimit') && kinds.includes('rate');
  const quota = api.headers.includes('x-quota') && kinds.includes('quota');
  const ietf = api.headers.includes('ietf-10');
  const rows = possible([
    [rate, '`X-RateLimit-Limit`', 'The size of the rate limit that has the least room left'],
    [rate, '`X-RateLimit-Remaining`', 'What is left of it after this request'],
    [rate, '`X-RateLimit-Reset`', 'When it is all back, in seconds since 1970'],
    [api.headers.includes('x-ratelimit'), '`X-RateLimit-Bucket`', "The request's bucket"],
    [quota, '`X-Quota-Limit`', 'The size of the quota that has the least room left'],
    [quota, '`X-Quota-Used`', 'How much of it is used, this request included'],
    [quota, '`X-Quota-Reset`', 'When it is all back, in RFC 3339'],
    [ietf, '`RateLimit-Policy`', "Each limit's size `q` and window `w`, in seconds"],
    [ietf, '`RateLimit`', "Each limit's remainder `r`, and the seconds `t` until it is all back"],
    [true, '`Retry-After`', 'On a refusal, the seconds to wait'],
  ]);
  return section('Headers', table(['Header', 'Meaning'], rows));
}

export function refusalsSection(api: GateDescription): string {
  const routes = [api.defaults, ...api.routes];
  const has = (test: (route: (typeof routes)[number]) => unknown): boolean => routes.some(test);
  const json = has(({ schema }) => schema?.body);
  const capped = has(({ maxBodyBytes }) => typeof maxBodyBytes === 'number');
  const empty = has(({ maxBodyBytes }) => maxBodyBytes === 'empty');
  const codesOf = (kind: string): string[] =>
    allLimits(api).flatMap((limit) => (limit.kind === kind ? limit.code : []));
  const lockCodes = Object.values(api.lockouts).map((lockout) => lockout.code);
  const rateCodes = [...codesOf('rate'), ...lockCodes.map(() => 'rate_limited')];
  const tooMany = (codes: readonly string[], advice: string): Row[] =>
    [...new Set(codes)].map((error) => [true, '429', code(error), advice]);

  const rows = possible([
    [json, '400', '`invalid_json`', 'Send well-formed JSON'],
    [empty, '400', '`body_not_allowed`', 'Send no body, or `{}`'],
    [true, '403', '`cost_exceeds_limit`', 'The request costs more than a whole limit: split it'],
    [capped || empty, '408', '`request_timeout`', 'The body stopped arriving: send it again'],
    [capped, '413', '`request_too_large`', 'Keep the body within `details.max_bytes`'],
    [
      has((route) => 'maxUploadBytes' in route),
      '413',
      '`payload_too_large`',
      'Keep the upload within `details.max_bytes`',
    ],
    [true, '414', '`uri_too_long`', 'Shorten the URL'],
    [json, '415', '`unsupported_media_type`', 'Send `Content-Type: application/json`'],
    [
      has(({ schema }) => schema),
      '422',
      '`validation_failed`',
      'Correct `details.field`, which broke `details.rule`',
    ],
    ...tooMany(rateCodes, 'Wait `Retry-After` seconds, then try again'),
    ...tooMany(codesOf('quota'), 'The quota is spent: wait until `reset`'),
    ...tooMany(lockCodes, 'Check your credentials, and wait `details.retry_after_sec`'),
    [true, '503', '`limiter_unavailable`', 'Wait `Retry-After` seconds, then try again'],
  ]);
  return section(
    'Refusals',
    'A refusal is JSON with `error`, `message` and `request_id`.',
    table(['Status', '`error`', 'What to do'], rows),
  );
}
