import { memoryStore, quotagate, quotaOf } from 'quotagate';
import { limitsPage } from 'quotagate/docs';
import { describeEveryStore } from '../support/every-store';
import { clockAt, frameworks, send, serve } from '../support/http';

const [[, express]] = frameworks;
const key = () => 'acme';
const cost = (req) => Number(req.headers['x-cost'] ?? 1);
const plans = { plans: ['free', 'pro'], plan: (req) => req.headers['x-plan'] };
const usageHeaders = ({ headers }) =>
  Object.fromEntries(
    Object.entries(headers).filter(([name]) => /ratelimit|quota|retry/.test(name)),
  );

describeEveryStore((storeOptions) => {
  test('overage is admitted past the limit, which the headers go on showing', async () => {
    const gate = quotagate({
      ...plans,
      limit: 10,
      overage: { free: 0, pro: 20 },
      per: 'month',
      key,
      cost,
      now: clockAt().now,
      ...(await storeOptions()),
    });
    const api = await serve(express, gate);
    const spend = (plan, amount) => api.get('/').set({ 'X-Plan': plan, 'X-Cost': amount });
    await spend('free', 11).expect(403);
    const { body } = await spend('pro', 25)
      .expect(200)
      .expect('X-Quota-Limit', '10')
      .expect('X-Quota-Used', '25');
    expect(body.usage.default).toMatchObject({ limit: 10, used: 25, remaining: 0, overage: 15 });
    await spend('free', 1).expect(429);
    expect((await spend('pro', 6).expect(429)).body).toMatchObject({ limit: 10, used: 25 });
    await spend('pro', 5).expect(200);
  });

  test('credits never reset, are refused with 402, and go on when more are bought', async () => {
    const clock = clockAt();
    let bought = 10;
    const limits = {
      rate: { limit: 1, per: 'minute', key },
      credits: { limit: () => bought, per: 'lifetime', key },
    };
    const gate = quotagate({
      limits,
      cost: { credits: cost },
      now: clock.now,
      ...(await storeOptions()),
    });
    const api = await serve(express, gate, (req, res) => send(res, 200, quotaOf(req)));
    await api.get('/').set('X-Cost', '8').expect(200, { limit: 10, used: 8 });
    for (const amount of [3, 11]) {
      const refused = await api
        .get('/')
        .set({ 'X-Cost': amount, 'X-Request-Id': 'id' })
        .expect(402);
      expect(refused.body).toEqual({
        error: 'credits_exhausted',
        message: expect.stringContaining('8 of 10'),
        limit_name: 'credits',
        limit: 10,
        used: 8,
        cost: amount,
        request_id: 'id',
      });
      expect(Object.keys(refused.headers).filter((name) => /retry|quota/.test(name))).toEqual([
        'x-quota-limit',
        'x-quota-used',
      ]);
      clock.set('2077-01-01T00:00:00Z');
    }
    bought = 20;
    await api.get('/').set('X-Cost', '12').expect(200).expect('X-Quota-Used', '20');
  });
});

const metered = {
  ...plans,
  limits: {
    requests: { limit: 60, per: 'minute', key },
    flow: { limit: 600, per: 'minute', algorithm: 'token-bucket', unit: 'tokens', key },
    tokens: {
      limit: { free: 1000, pro: 5e9 },
      overage: { free: 0, pro: Infinity },
      per: 'month',
      unit: 'tokens',
      anchor: () => '2026-12-15T00:00:00Z',
      timeZone: () => 'UTC',
      keep: '400d',
      key,
    },
    streams: { concurrent: { free: 1, pro: 10 }, key },
    credits: { limit: 50, per: 'lifetime', unit: 'image-credits', key },
  },
  cost: { flow: 100, tokens: 100 },
  now: clockAt().now,
};

test.each(frameworks)(
  'on %s, a limit with a unit has headers of its own',
  async (_name, framework) => {
    const headersOf = async (more) =>
      usageHeaders(
        await (
          await serve(framework, quotagate({ store: memoryStore(), ...metered, ...more }))
        ).get('/'),
      );
    expect(await headersOf({})).toEqual({
      'x-ratelimit-limit': '60',
      'x-ratelimit-remaining': '59',
      'x-ratelimit-reset': '1798804860',
      'x-ratelimit-bucket': 'default',
      'x-ratelimit-limit-tokens': '600',
      'x-ratelimit-remaining-tokens': '500',
      'x-ratelimit-reset-tokens': '1798804810',
      'x-quota-limit-tokens': '1000',
      'x-quota-used-tokens': '100',
      'x-quota-reset-tokens': '2027-01-15T00:00:00Z',
      'x-quota-limit-image-credits': '50',
      'x-quota-used-image-credits': '1',
    });
    expect(await headersOf({ headers: 'ietf-10' })).toEqual({
      'ratelimit-policy':
        '"requests";q=60;w=60, "flow";q=600;quotagate-unit="tokens";w=60, "tokens";q=1000;quotagate-unit="tokens";w=2678400, ' +
        '"streams";q=1;qu="concurrent-requests", "credits";q=50;quotagate-unit="image-credits"',
      ratelimit:
        '"requests";r=59;t=60, "flow";r=500;t=1, "tokens";r=900;t=1166400, "streams";r=0, "credits";r=49',
    });
  },
);

test('describe() and the limits page tell all of it', () => {
  const gate = quotagate({ ...metered, store: memoryStore() });
  expect(gate.describe().limits).toMatchObject({
    tokens: {
      kind: 'quota',
      overage: { free: 0, pro: 'unlimited' },
      timeZone: 'varies',
      anchored: true,
      keep: '400d',
      unit: 'tokens',
    },
    streams: {
      kind: 'concurrent',
      limit: { free: 1, pro: 10 },
      lease: '30s',
      code: 'too_many_concurrent',
    },
    credits: { kind: 'quota', per: 'lifetime', code: 'credits_exhausted' },
  });
  expect(limitsPage(gate).split('\n')).toEqual(
    expect.arrayContaining([
      '| `tokens` | month, from your billing date, in your time zone | 1,000 tokens | 5,000,000,000 tokens, then unlimited overage | Per caller |',
      '| `streams` | at once | 1 | 10 | Per caller |',
      '| `credits` | never resets | 50 image-credits | 50 image-credits | Per caller |',
      '| `X-Quota-Used-Tokens` | How much of it is used, this request included |',
      '| 402 | `credits_exhausted` | The credits are spent: buy more |',
      '| 429 | `too_many_concurrent` | Try again when one of your requests has ended |',
    ]),
  );
  expect(limitsPage(gate)).not.toMatch(/`X-Quota-Used`|Reset-Image/);
});
