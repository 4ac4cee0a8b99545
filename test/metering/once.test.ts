import express from 'express';
import { quotagate, refund } from 'quotagate';
import { createClient } from 'quotagate/client';
import { describeFullStores, figures, gateInMemory } from '../support/full-stores';
import { expresses, listen, serve, statuses, tally } from '../support/http';

const options = {
  key: (req) => req.account ?? 'acme',
  limits: {
    daily: { limit: 3, per: 'day' },
    repeats: { once: (req) => req.job ?? req.headers?.['idempotency-key'] },
  },
};
const post = (api, id, path = '/') => api.post(path).set('Idempotency-Key', id);

describeFullStores((open) => {
  test('of racing repeats in two processes, one is charged', async () => {
    const { gate, another } = await open(options);
    const gates = [gate, await another()];
    const charges = await Promise.all(
      Array.from({ length: 20 }, (_, i) => gates[i % 2].charge({ job: 'é 1' })),
    );
    expect(tally(charges.map(({ refusal }) => refusal?.error))).toEqual({
      undefined: 1,
      duplicate_request: 19,
    });
    expect(await figures(gate, {})).toEqual({ daily: 1 });
    expect((await gate.charge({ job: 'é 1', account: 'other' })).ok).toBe(true);
  });

  test('an id is a repeat for a day from its first use, and a refund frees it', async () => {
    const { gate, clock } = await open(options, '23:00:00');
    const first = await gate.charge({ job: 1 });
    clock.advance(5000);
    await first.refund();
    expect((await gate.charge({ job: 1 })).ok).toBe(true);
    clock.advance(86_400_000 - 1);
    expect((await gate.charge({ job: '1' })).refusal.status).toBe(409);
    clock.advance(1);
    expect((await gate.charge({ job: 1 })).ok).toBe(true);
  });
});

describe.each(expresses)('on %s', (_name, framework) => {
  test('a repeat is a free 409 whatever else is spent, and a refusal leaves its id unused', async () => {
    const { gate, clock } = gateInMemory(options);
    const api = await serve(framework, gate);
    expect(await statuses(5, (i) => post(api, 'aabcd'[i]))).toEqual([200, 409, 200, 200, 429]);
    const { status, body, headers } = await post(api, 'a');
    expect([status, headers['retry-after'], headers['x-quota-used']]).toEqual([
      409,
      undefined,
      '3',
    ]);
    expect(body).toMatchObject({ error: 'duplicate_request', limit_name: 'repeats' });
    expect((await gate.charge({ job: 'a' }, { cost: 99 })).refusal.status).toBe(409);
    clock.set('2027-01-02T00:00:00Z');
    expect((await post(api, 'd')).status).toBe(200);
  });

  test('it has no headers or usage, and requests without an id pass', async () => {
    const { gate } = gateInMemory({ ...options, headers: ['x-ratelimit', 'x-quota', 'ietf-10'] });
    const api = await serve(framework, gate);
    expect(await statuses(2, () => api.post('/'))).toEqual([200, 200]);
    const { body, headers } = await post(api, 'a');
    expect(Object.keys(body.usage)).toEqual(['daily']);
    expect([headers['x-ratelimit-limit'], headers.ratelimit]).toEqual([
      undefined,
      expect.stringMatching(/^"daily"[^,]*$/),
    ]);
  });

  test('an id of over 255 characters is a free 400', async () => {
    const api = await serve(framework, gateInMemory(options).gate);
    const { status, body, headers } = await post(api, 'x'.repeat(256));
    expect([status, body.error, headers['x-quota-used']]).toEqual([
      400,
      'invalid_idempotency_key',
      '0',
    ]);
    expect((await post(api, 'x'.repeat(255))).status).toBe(200);
  });

  test("refund, its refundWhen and a later route's refusal each free the id, and a later cost keeps it", async () => {
    const repeats = { ...options.limits.repeats, refundWhen: (_req, res) => res.statusCode >= 500 };
    const { gate } = gateInMemory({
      ...options,
      limits: { repeats, daily: { limit: 9, per: 'day' } },
    });
    const app = framework().use(gate);
    app.post('/refund', async (req, res) => (await refund(req), res.end()));
    app.post('/fail', (_req, res) => res.sendStatus(500));
    app.post('/:cost', gate.route({ cost: (req) => +req.params.cost }), (_req, res) => res.end());
    const api = await listen(app);
    const paths = ['/refund', '/fail', '/9', '/2', '/2'];
    expect(await statuses(5, (i) => post(api, 'a', paths[i]))).toEqual([200, 500, 429, 200, 409]);
    expect(await figures(gate, {})).toEqual({ daily: 3 });
  });
});

test('a POST that the client retries after a timeout is run and billed once', async () => {
  const { gate } = gateInMemory(options);
  let runs = 0;
  const api = await listen(express().post('/', gate, () => runs++));
  const client = createClient({ baseUrl: api.url, timeoutMs: 300 });
  const sending = client.json('/', { method: 'POST', headers: { 'Idempotency-Key': 'a' } });
  await expect(sending).rejects.toMatchObject({ status: 409 });
  expect([runs, await figures(gate, {})]).toEqual([1, { daily: 1 }]);
});

test.each([
  [{ limits: { repeats: { once: () => 1, limit: 5 } } }, /limit cannot stand beside once/],
  [{ limits: { repeats: { once: () => 1, per: 'month' } } }, /fixed length/],
  [{ limits: { repeats: { once: 'Idempotency-Key' } } }, /once must be a function/],
  [{ ...options, cost: { repeats: 2 } }, /repeats/],
])('a wrong set-up throws: %#', (wrong: any, message) => {
  expect(() => quotagate(wrong)).toThrow(message);
});
