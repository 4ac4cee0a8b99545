import { quotagate } from 'quotagate';
import { catchWarnings, clockAt, frameworks, serve, statuses } from '../support/http';

const plans = ['free', 'pro', 'business'];
const plan = (req) => JSON.parse(req.headers['x-plan'] ?? 'null');
const daily = {
  plans,
  plan,
  limit: { free: 1, pro: 3, business: 5 },
  per: 'day',
  now: clockAt().now,
};

describe.each(frameworks)('plans on %s', (_name, framework) => {
  test.each([
    ['"pro"', '3'],
    ['["business","free"]', '5'],
    ['[null,"pro"]', '3'],
    ['[]', '1'],
    ['null', '1'],
  ])('%s gives a limit of %s', async (answer, limit) => {
    const api = await serve(framework, quotagate(daily));
    await api.get('/').set('X-Plan', answer).expect('X-Quota-Limit', limit);
  });

  test.each(['"gold"', '["pro","gold"]', '"constructor"', '{}'])(
    '%s is an error',
    async (answer) => {
      const api = await serve(framework, quotagate(daily));
      const { body } = await api.get('/').set('X-Plan', answer).expect(500);
      expect(body).toEqual({
        fault: 'QUOTAGATE_UNKNOWN_PLAN',
        message: expect.stringContaining("'business'"),
      });
    },
  );

  test("a change of plan keeps the day's count", async () => {
    const api = await serve(framework, quotagate(daily));
    expect(await statuses(2, () => api.get('/'))).toEqual([200, 429]);
    expect(await statuses(3, () => api.get('/').set('X-Plan', '"pro"'))).toEqual([200, 200, 429]);
    expect((await api.get('/')).body).toMatchObject({ limit: 1, used: 3 });
  });

  test("a quota's refusal has every field, and no hint on the best plan", async () => {
    const api = await serve(
      framework,
      quotagate({ ...daily, limit: { free: 1, pro: 1, business: 1 } }),
    );
    await api.get('/');
    const refused = await api
      .get('/')
      .expect(429)
      .expect('Retry-After', '43200')
      .expect('Cache-Control', 'no-store');
    expect(refused.body).toEqual({
      error: 'daily_quota_exceeded',
      limit_name: 'default',
      message: expect.any(String),
      request_id: expect.any(String),
      plan: 'free',
      limit: 1,
      used: 1,
      reset: '2027-01-02T00:00:00Z',
      upgrade_hint: 'Upgrade your plan for a higher limit.',
      retry_after_sec: 43200,
    });
    expect((await api.get('/').set('X-Plan', '"business"')).body).not.toHaveProperty(
      'upgrade_hint',
    );
  });

  test.each([
    ['See /pricing', 'See /pricing'],
    [(name) => `Leave ${name}`, 'Leave free'],
  ])('upgradeHint %p is sent', async (upgradeHint, expected) => {
    const api = await serve(framework, quotagate({ ...daily, cost: 2, upgradeHint }));
    expect((await api.get('/').expect(403)).body).toMatchObject({
      plan: 'free',
      upgrade_hint: expected,
    });
  });

  test('Infinity is counted, but neither refuses nor shows in headers', async () => {
    const api = await serve(
      framework,
      quotagate({ ...daily, limit: { free: 1, pro: 1, business: Infinity } }),
    );
    await api.get('/').set('X-Plan', '"business"');
    const { headers, body } = await api.get('/').set('X-Plan', '"business"').expect(200);
    expect(headers).not.toHaveProperty('x-quota-limit');
    expect(body.usage.default.used).toBe(2);
  });

  test('plan is asked once a request, and only where a limit needs it', async () => {
    const asked = jest.fn(() => 'pro');
    const byPlan = { limit: { free: 1, pro: 3, business: 5 }, per: 'minute' };
    const gate = quotagate({
      plans,
      plan: asked,
      limits: { a: byPlan, b: byPlan, flat: { limit: 5, per: 'minute' } },
      buckets: { both: ['a', 'b'], flat: ['flat'] },
      bucket: (req) => req.url.slice(1),
    });
    await (await serve(framework, gate)).get('/flat').expect(200);
    expect(asked).toHaveBeenCalledTimes(0);
    const api = await serve(
      framework,
      gate.ceiling({ name: 'roof', ...byPlan }),
      gate,
      gate.route({ cost: 2 }),
    );
    await api.get('/both').expect(200);
    expect(asked).toHaveBeenCalledTimes(1);
  });

  test('a ceiling before authentication neither fixes the plan nor fails for want of it', async () => {
    const warnings = catchWarnings();
    const gate = quotagate({ ...daily, plan: (req) => req.plan });
    const roof = gate.ceiling({
      name: 'roof',
      limit: { free: 9, pro: 9, business: 9 },
      per: 'day',
    });
    const api = await serve(
      framework,
      roof,
      (req, _res, next) => ((req.plan = 'pro'), next()),
      gate,
    );
    await api.get('/').expect('X-Quota-Limit', '3');

    const strict = quotagate({ ...daily, plan: (req) => req.account.plan });
    const early = await serve(framework, strict.ceiling({ name: 'roof', limit: 1, per: 'day' }));
    expect(await statuses(2, () => early.get('/'))).toEqual([200, 429]);
    expect(warnings).toHaveLength(1);
  });

  test.each([NaN, -1, '5', undefined])(
    'a limit function that gives %p is an error',
    async (limit) => {
      const api = await serve(framework, quotagate({ limit: () => limit, per: 'day' }));
      expect((await api.get('/')).body.fault).toBe('QUOTAGATE_BAD_LIMIT');
    },
  );
});
