import fc from 'fast-check';
import {
  limitBody,
  limitUrl,
  memoryStore,
  meter,
  quotagate,
  quotaHeaders,
  refuse,
  selectBucket,
  validate,
} from 'quotagate';
import { CHUNKED, clockAt, frameworks, rawRequest, send, serve, until } from '../support/http';

const schema = { body: { type: 'object', properties: { text: { type: 'string' } } } };
const bucket = (req) => req.headers['x-bucket'];
const ownsPage = (req, res, next) =>
  req.headers['x-stranger']
    ? refuse(req, res, next, { status: 403, error: 'not_owner', message: 'No.' })
    : next();
const CAPS = { json: { maxBody: 100 }, upload: { maxUpload: 100 }, empty: { maxBody: 'empty' } };

/** The same API twice over, as a gate and as stages chained by hand, with a way to read its counts. */
async function apiOf(framework, isByHand, now) {
  const waiting = [];
  const options = {
    name: 'api',
    store: memoryStore({ maxKeys: 2, whenFull: 'deny' }),
    limits: {
      rate: { limit: 6, per: 'minute', key: (req) => req.headers['x-key'] },
      daily: {
        limit: 12,
        per: 'day',
        key: async (req) => {
          if (req.headers['x-wait']) await new Promise((resolve) => waiting.push({ req, resolve }));
          return req.headers['x-key'];
        },
      },
    },
    buckets: { both: ['rate', 'daily'], day: ['daily'] },
    cost: { daily: (req) => Number(req.headers['x-cost']) },
    now,
  };
  const bodyTimeoutMs = 500;
  const routes = Object.entries(CAPS).map(([name, cap]) => [
    `/${name}`,
    name === 'json' ? { ...cap, schema } : cap,
  ]);
  const gate = quotagate({
    ...options,
    bucket,
    maxUrl: 30,
    bodyTimeoutMs,
    stages: [ownsPage],
    routes: Object.fromEntries(routes),
  });
  const on = (name, stage) => (req, res, next) =>
    req.url.startsWith(`/${name}`) ? stage(req, res, next) : next();
  const byHand = [
    limitUrl(30),
    ...Object.entries(CAPS).map(([name, cap]) => on(name, limitBody({ ...cap, bodyTimeoutMs }))),
    on('json', validate(schema, { bodyTimeoutMs })),
    ownsPage,
    selectBucket(bucket),
    meter(options),
    quotaHeaders(),
  ];
  let started = 0;
  const api = await serve(framework, ...(isByHand ? byHand : [gate]), (req, res) => {
    started++;
    if (req.readableEnded) return send(res, 200, { body: req.body });
    req
      .on('error', () => {})
      .on('end', () => send(res, 200, {}))
      .resume();
  });

  return async ({ path, body, pace, headers }) => {
    const startedBefore = started;
    const raw = await rawRequest(api, `POST ${path}`, {
      ...CHUNKED,
      ...headers,
      'X-Request-Id': 'id',
      ...(pace === 'during the key' && { 'X-Wait': 1 }),
    });
    const isUpload = path === '/upload';
    if (isUpload && pace === 'during the key') {
      await until(() => waiting.length > 0 || raw.received);
    }
    if (isUpload && pace !== 'during the key') {
      await until(() => started > startedBefore || raw.received);
    }
    const socket = waiting[0]?.req.socket;
    const bytesRead = socket?.bytesRead;
    raw.chunk(body);
    if (pace !== 'stalls' || isUpload) raw.end();
    await until(() => !socket || socket.bytesRead > bytesRead);
    await until(() => (waiting.splice(0).forEach(({ resolve }) => resolve()), raw.received));
    const answer = await raw.answer();
    raw.socket.destroy();
    // Stages that refuse before any meter have no usage to tell.
    const isMetered = [200, 429, 503].includes(answer.status);
    return {
      ...answer,
      headers: isMetered && raw.received.match(/^(x-ratelimit|x-quota|retry-after).*/gim),
      hasStarted: started > startedBefore,
      usage: await gate.usage({ headers: { 'x-key': headers['X-Key'] } }),
    };
  };
}

const weighted = (...pairs) =>
  fc.oneof(...pairs.map(([weight, value]) => ({ weight, arbitrary: fc.constant(value) })));

const requests = fc.record({
  afterMs: weighted([16, 0], [2, 60_000], [1, 86_400_000]),
  path: weighted([6, '/json'], [5, '/upload'], [2, '/empty'], [1, `/json?${'x'.repeat(30)}`]),
  body: weighted(
    [5, '{}'],
    [3, '{"text":"a"}'],
    [1, '{"text":1}'],
    [1, '{'],
    [3, `"${'x'.repeat(100)}"`],
  ),
  pace: weighted([60, 'promptly'], [30, 'during the key'], [1, 'stalls']),
  headers: fc
    .tuple(
      fc.record({
        'X-Key': weighted([8, 'a'], [3, 'b'], [1, 'c']),
        'X-Bucket': weighted([5, 'both'], [1, 'day']),
        'X-Cost': weighted([1, 0], [10, 1], [4, 4], [1, 13], [1, 'x']),
      }),
      weighted([14, {}], [1, { 'X-Stranger': 1 }], [1, { 'Content-Type': 'text/plain' }]),
    )
    .map(([usual, odd]) => ({ ...usual, ...odd })),
});

test.each(frameworks)(
  'on %s, a gate and stages chained by hand give the same answers and counts',
  async (_name, framework) => {
    jest.spyOn(process, 'emitWarning').mockImplementation(() => {});
    const clock = clockAt();
    const [gate, byHand] = [
      await apiOf(framework, false, clock.now),
      await apiOf(framework, true, clock.now),
    ];
    const seen = new Set();
    for (const request of fc.sample(requests, { seed: 10, numRuns: 400 })) {
      clock.advance(request.afterMs);
      const [one, other] = await Promise.all([gate(request), byHand(request)]);
      expect({ request, ...other }).toEqual({ request, ...one });
      const code = one.body.error ?? one.body.fault ?? 'served';
      seen.add(code === 'payload_too_large' && one.hasStarted ? 'cut off' : code);
    }
    expect([...seen].sort()).toEqual([
      'QUOTAGATE_BAD_COST',
      'body_not_allowed',
      'cost_exceeds_limit',
      'cut off',
      'daily_quota_exceeded',
      'invalid_json',
      'limiter_unavailable',
      'not_owner',
      'payload_too_large',
      'rate_limited',
      'request_timeout',
      'request_too_large',
      'served',
      'unsupported_media_type',
      'uri_too_long',
      'validation_failed',
    ]);
  },
  120_000,
);
