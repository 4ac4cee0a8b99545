import type { GateDescription, LimitDescription } from '../gate/describe';
import { headerNames } from '../http/header-names';
import { code, section, table } from './markdown';

/** A row that is shown only if the API can send it. */
type Row = [isPossible: boolean, ...cells: string[]];

const possible = (rows: readonly Row[]): string[][] =>
  rows.filter(([isPossible]) => isPossible).map(([, ...cells]) => cells);

function allLimits({ limits, ceilings }: GateDescription): LimitDescription[] {
  return [...Object.values(limits), ...Object.values(ceilings)];
}

export function headersSection(api: GateDescription): string {
  const ietf = api.headers.includes('ietf-10');
  const draft6 = api.headers.includes('ietf-6');
  const rows = possible([
    ...limitHeaders(api, false),
    [api.headers.includes('x-ratelimit'), '`X-RateLimit-Bucket`', "The request's bucket"],
    ...limitHeaders(api, true),
    [
      draft6,
      '`RateLimit-Limit`',
      'The size of the request limit that has the least room left, of those that reset',
    ],
    [draft6, '`RateLimit-Remaining`', 'What is left of it after this request'],
    [draft6, '`RateLimit-Reset`', 'The seconds until it has more room'],
    [draft6, '`RateLimit-Policy`', "Each request limit's size, and its window `w` in seconds"],
    [ietf, '`RateLimit-Policy`', "Each limit's size `q` and window `w`, in seconds"],
    [ietf, '`RateLimit`', "Each limit's remainder `r`, and the seconds `t` until there is more"],
    [true, '`Retry-After`', 'On a refusal, the seconds to wait'],
  ]);
  return section('Headers', table(['Header', 'Meaning'], rows));
}

/** The three headers of a family, for each unit that its limits count. */
function limitHeaders(api: GateDescription, isQuota: boolean): Row[] {
  if (!api.headers.includes(isQuota ? 'x-quota' : 'x-ratelimit')) return [];
  const limits = allLimits(api).filter(({ kind, unit }) =>
    isQuota ? kind === 'quota' : kind === 'rate' || (kind === 'concurrent' && unit),
  );
  return [...new Set(limits.map(({ unit }) => unit))].flatMap((unit): Row[] => {
    const [size, standing, reset] = headerNames(isQuota, unit).map(code);
    const what = `${isQuota ? 'quota' : 'rate limit'}${unit ? ` of ${unit}` : ''}`;
    const resets = limits.some((it) => it.unit === unit && it.per && it.per !== 'lifetime');
    const meaning = isQuota
      ? 'How much of it is used, this request included'
      : 'What is left of it after this request';
    return [
      [true, size, `The size of the ${what} that has the least room left`],
      [true, standing, meaning],
      [resets, reset, `When it is all back, in ${isQuota ? 'RFC 3339' : 'seconds since 1970'}`],
    ];
  });
}

export function refusalsSection(api: GateDescription): string {
  const routes = [api.defaults, ...api.routes];
  const has = (test: (route: (typeof routes)[number]) => unknown): boolean => routes.some(test);
  const json = has(({ schema }) => schema?.body);
  const capped = has(({ maxBodyBytes }) => typeof maxBodyBytes === 'number');
  const empty = has(({ maxBodyBytes }) => maxBodyBytes === 'empty');
  const codesOf = (kind: string): string[] =>
    allLimits(api).flatMap((limit) =>
      (limit.per === 'lifetime' ? limit.per : limit.kind) === kind ? limit.code : [],
    );
  const lockCodes = Object.values(api.lockouts).map((lockout) => lockout.code);
  const rateCodes = [...codesOf('rate'), ...lockCodes.map(() => 'rate_limited')];
  const rowsFor = (codes: readonly string[], advice: string, status = '429'): Row[] =>
    [...new Set(codes)].map((error) => [true, status, code(error), advice]);

  const rows = possible([
    [json, '400', '`invalid_json`', 'Send well-formed JSON'],
    [empty, '400', '`body_not_allowed`', 'Send no body, or `{}`'],
    [api.routes.length > 0, '400', '`invalid_path`', 'Send the path as documented'],
    [
      codesOf('once').length > 0,
      '400',
      '`invalid_idempotency_key`',
      'Send an id of up to 255 characters',
    ],
    ...rowsFor(codesOf('lifetime'), 'The credits are spent: buy more', '402'),
    [
      api.overrides === true,
      '403',
      '`blocked`',
      'You are blocked: wait for `until`, or contact us',
    ],
    [true, '403', '`cost_exceeds_limit`', 'The request costs more than a whole limit: split it'],
    [capped || empty, '408', '`request_timeout`', 'The body stopped arriving: send it again'],
    ...rowsFor(codesOf('once'), 'A request with that id was accepted: do not send it again', '409'),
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
    ...rowsFor(rateCodes, 'Wait `Retry-After` seconds, then try again'),
    ...rowsFor(codesOf('concurrent'), 'Try again when one of your requests has ended'),
    [
      has(({ reserve }) => reserve),
      '429',
      '`quota_reserved`',
      'Running requests have reserved what is left: try again when one has ended',
    ],
    ...rowsFor(codesOf('quota'), 'The quota is spent: wait until `reset`'),
    ...rowsFor(lockCodes, 'Check your credentials, and wait `details.retry_after_sec`'),
    [true, '503', '`limiter_unavailable`', 'Wait `Retry-After` seconds, then try again'],
  ]);
  return section(
    'Refusals',
    'A refusal is JSON with `error`, `message` and `request_id`.',
    table(['Status', '`error`', 'What to do'], rows),
  );
}
