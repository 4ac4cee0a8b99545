import { memoryStore, quotagate, quotaOf } from 'quotagate';
import { byKey, catchWarnings, clockAt, frameworks, send, serve, statuses } from '../support/http';

const { now } = clockAt();
const cost = (req) => Number(req.headers['x-cost'] ?? 1);

function record(gate, name) {
  const events = [];
  gate.on(name, (event) => events.push(event));
  return events;
}

describe.each(frameworks)('events on %s', (_name, framework) => {
  test('refused names the counter where a limit was the cause', async () => {
    const gate = quotagate({
      plans: ['free'],
      plan: () => 'free',
      limit: { free: 1 },
      per: 'day',
      key: byKey,
      maxBody: 1,
      now,
    });
    const events = record(gate, 'refused');
    const api = await serve(framework, gate);
    await statuses(2, () => api.get('/spend'));
    await api.post('/').send('too long');
    expect(events).toMatchObject([
      {
        req: { url: '/spend' },
        refusal: { status: 429 },
        bucket: 'default',
        limit: 'default',
        key: 'anyone',
        plan: 'free',
        usage: { used: 1 },
      },
      { refusal: { status: 413, error: 'request_too_large' } },
    ]);
  });

  test('threshold fires for the charge that reaches 80% of a quota, and 100%', async () => {
    const gate = quotagate({
      limits: {
        daily: { limit: 10, per: 'day', key: byKey },
        rate: { limit: 10, per: 'minute', key: byKey },
      },
      cost,
      now,
    });
    const events = record(gate, 'threshold');
    const api = await serve(framework, gate);
    await statuses(12, () => api.get('/').set('X-Key', 'slow'));
    await api.get('/').set({ 'X-Key': 'fast', 'X-Cost': '10' });
    expect(
      events.map(({ limit, key, percent, usage }) => `${limit} ${key} ${percent} ${usage.used}`),
    ).toEqual(['daily slow 80 8', 'daily slow 100 10', 'daily fast 80 10', 'daily fast 100 10']);
  });

  test('a cost added by a route reports a threshold and a decision once', async () => {
    const gate = quotagate({ limit: 10, per: 'day', cost: 8, now });
    const [thresholds, decisions] = [record(gate, 'threshold'), record(gate, 'decided')];
    await (
      await serve(framework, gate, gate.route({ cost: 9 }))
    )
      .get('/')
      .expect('X-Quota-Used', '9');
    expect([thresholds.length, decisions.length]).toEqual([1, 1]);
  });

  test('a listener that throws or rejects harms nothing, and off removes it', async () => {
    const warnings = catchWarnings();
    const gate = quotagate({ limit: 1, per: 'day', now });
    const throwing = jest.fn(() => JSON.parse('{'));
    gate
      .on('threshold', throwing)
      .on('refused', () => Promise.reject(new Error('no')))
      .on('refused', throwing);
    const events = record(gate, 'refused');
    const api = await serve(framework, gate);
    expect(await statuses(2, () => api.get('/'))).toEqual([200, 429]);
    gate.off('refused', throwing);
    await api.get('/').expect(429);
    expect([events.length, throwing.mock.calls.length, warnings.length]).toEqual([2, 3, 2]);
  });

  test.each(['calendar', 'sliding', 'token-bucket'])(
    'a %s shadow reports just whom it would refuse, and shows nowhere',
    async (algorithm) => {
      const trial = { limit: 10, per: 'day', algorithm };
      const shadowed = quotagate({
        limits: { trial: { ...trial, shadow: true }, real: { limit: 99, per: 'minute' } },
        headers: ['x-quota', 'x-ratelimit', 'ietf-10'],
        cost,
        now,
      });
      const events = record(shadowed, 'shadowRefused');
      const api = await serve(framework, shadowed, (req, res) =>
        send(res, 200, { quota: quotaOf(req) }),
      );
      const enforced = await serve(framework, quotagate({ ...trial, cost, now }));
      const refusedCosts = [];
      for (const spent of [8, 5, 11, 2, 1]) {
        const { headers } = await api.get('/').set('X-Cost', `${spent}`).expect(200, {});
        expect(JSON.stringify(headers)).not.toMatch(/x-quota|trial/);
        if (!(await enforced.get('/').set('X-Cost', `${spent}`)).ok) refusedCosts.push(spent);
      }
      expect(refusedCosts).toEqual([5, 11, 1]);
      expect(events).toMatchObject(
        refusedCosts.map((spent) => ({ limit: 'trial', key: '127.0.0.1', cost: spent })),
      );
    },
  );

  test('a shadow refuses nobody even when the store is full', async () => {
    const gate = quotagate({
      limit: 1,
      per: 'day',
      key: byKey,
      shadow: true,
      store: memoryStore({ maxKeys: 1 }),
      now,
    });
    const events = record(gate, 'storeFull');
    const api = await serve(framework, gate);
    expect(await statuses(3, (i) => api.get('/').set('X-Key', `${i}`))).toEqual([200, 200, 200]);
    expect(events).toEqual([{ bucket: 'default' }]);
  });
});
