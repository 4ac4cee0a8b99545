import { memoryStore, quotagate } from 'quotagate';
import { limitsPage } from 'quotagate/docs';
import * as v from 'valibot';
import { z } from 'zod';

function sampleGate() {
  const gate = quotagate({
    plans: ['free', 'pro'],
    plan: () => 'free',
    limits: {
      rate: { limit: 60, burst: { free: 5, pro: 50 }, per: 'minute', algorithm: 'token-bucket' },
      daily: {
        limit: { free: 1000, pro: Infinity },
        per: 'day',
        key: () => 1,
        description: 'Per <b>team</b> | org',
      },
      trial: { limit: () => 1, per: 'month', shadow: true },
    },
    buckets: { main: ['rate', 'daily', 'trial'], login: ['rate'] },
    bucket: 'main',
    maxBody: '64kb',
    routes: {
      'POST /login': {
        bucket: 'login',
        schema: { body: z.object({ id: z.string() }), query: v.object({}) },
      },
      'POST /media': { maxUpload: '10mb', cost: { daily: () => 2, trial: 3 } },
      '/health': { skip: true, maxBody: 'empty' },
    },
  });
  gate.route({ label: 'GET /search', cost: 5, schema: { query: { type: 'object' } } });
  gate.route({ cost: 2 });
  gate.ceiling({ name: 'flood', limit: 6000, per: '10s' });
  gate.lockout('login', {
    attempts: 5,
    within: '15m',
    lockFor: 'hour',
    failed: () => true,
    keys: { id: () => 1 },
  });
  return gate;
}

test('describe gives the configuration as plain data', () => {
  const gate = sampleGate();
  gate.describe().routes[3].schema.query.type = 'changed';
  expect(gate.describe()).toMatchObject({
    plans: ['free', 'pro'],
    buckets: { main: ['rate', 'daily', 'trial'], login: ['rate'] },
    limits: {
      rate: { kind: 'rate', limit: 60, burst: { free: 5, pro: 50 }, per: 'minute', by: 'address' },
      daily: {
        kind: 'quota',
        limit: { free: 1000, pro: 'unlimited' },
        by: 'key',
        code: 'daily_quota_exceeded',
      },
      trial: { limit: 'varies', shadow: true },
    },
    ceilings: { flood: { limit: 6000, per: '10s' } },
    lockouts: { login: { keys: { id: { attempts: 5, withinSec: 900, lockForSec: 3600 } } } },
    defaults: { bucket: 'main', cost: 1, maxBodyBytes: 65_536 },
    routes: [
      {
        route: 'POST /login',
        bucket: 'login',
        maxBodyBytes: 65_536,
        schema: { body: { required: ['id'] }, query: { vendor: 'valibot' } },
      },
      { route: 'POST /media', maxUploadBytes: 10_485_760, cost: { daily: 'varies' } },
      { route: '/health', skip: true, maxBodyBytes: 'empty' },
      { route: 'GET /search', cost: 5, schema: { query: { type: 'object' } } },
      { route: null, cost: 2 },
    ],
    maxUrlBytes: 16_384,
    headers: ['x-ratelimit', 'x-quota'],
  });
});

test('the page has the tables, keeps text as text, and leaves shadows out', () => {
  const page = limitsPage(sampleGate(), { title: 'Our limits' });
  expect(page.split('\n')).toEqual(
    expect.arrayContaining([
      '# Our limits',
      '| Limit | Window | free | pro | Counted |',
      '| `rate` | minute, refilled steadily | 60 (5 at once) | 60 (50 at once) | Per address |',
      '| `daily` | day | 1,000 | unlimited | Per \\<b\\>team\\</b\\> \\| org |',
      '| `main` | `rate`, `daily` |',
      '| `flood` | 10s | 6,000 | Per address |',
      '| `POST /login` | `login` | 1 | JSON up to 64 KB |',
      '| `POST /media` | `main` | `daily`: varies; otherwise 1 | upload up to 10 MB |',
      '| `/health` |  | free | none, or `{}` |',
      '| `GET /search` | `main` | 5 | up to 64 KB |',
      '| `login` | id | 5 within 15 minutes | 1 hour |',
    ]),
  );
  expect(page).toMatch(
    /X-Quota-Used[^]*payload_too_large[^]*daily_quota_exceeded[^]*api_key_locked/,
  );
  expect(page).not.toMatch(/trial|monthly/);
});

test('the page of a plain gate lists only what it can send', () => {
  const page = limitsPage(quotagate({ limit: 100, per: 'minute', headers: 'ietf-10' }));
  expect(page).toMatch(
    /\| `default` \| minute \| 100 \| Per address \|[^]*RateLimit-Policy[^]*rate_limited/,
  );
  expect(page).not.toMatch(
    /X-|Bucket|Ceilings|Lockouts|413|422|quota|blocked|Reserves|Waits|spent|RateLimit-Limit/,
  );
});

test('routes without a label are listed where they differ from the rest', () => {
  const plain = quotagate({ limit: 9, per: 'day' });
  for (const settings of [{}, { cost: 5 }, { cost: 5 }]) plain.route(settings);
  expect(limitsPage(plain)).toContain('| --- | --- |\n| Some routes | 5 |\n| All others | 1 |\n');
});

test('the page describes reserving, spilling, waiting, blocks and the headers of draft 6', () => {
  const tokens = { unit: 'tokens', key: () => 1 };
  const gate = quotagate({
    name: 'api',
    store: memoryStore(),
    overrides: true,
    headers: 'ietf-6',
    limits: {
      rate: { limit: 5, per: '500ms' },
      slow: { limit: 50, per: 15 * 60_000 },
      tokens: { ...tokens, limit: 1000, per: 'month', spillTo: 'credits' },
      credits: { ...tokens, limit: 50, per: 'lifetime' },
      daily: { ...tokens, limit: 100, per: 'day' },
    },
    routes: { 'POST /chat': { reserve: { tokens: 40 }, maxWait: '2s' } },
  });
  const page = limitsPage(gate);
  expect(page.split('\n')).toEqual(
    expect.arrayContaining([
      '| `rate` | 0.5 seconds | 5 |  | Per address |',
      '| `slow` | 15 minutes | 50 |  | Per address |',
      '| `tokens` | month | 1,000 tokens | draws on `credits` | Per caller |',
      'Limits that count the same unit are charged the same amount.',
      '| Route | Cost | Reserves | Waits up to |',
      '| `POST /chat` | 1 | `tokens`: 40 | 2 seconds |',
    ]),
  );
  expect(page).toMatch(/A reserved amount[^]*Where a route waits/);
  expect(page).toMatch(/RateLimit-Limit[^]*-Remaining[^]*-Reset[^]*RateLimit-Policy/);
  expect(page).toMatch(/403 \| `blocked`[^]*429 \| `quota_reserved`/);
});
