import express from 'express';
import { clientAddress, memoryStore, meter, quotagate } from 'quotagate';
import { byKey, clockAt, serve } from '../support/http';

const perMinute = (limit, more = {}) => ({ limit, per: 'minute' as const, ...more });
const options = (limits) => ({ key: byKey, limits, now: clockAt().now });

/** Sends a request with each key, and gives the limit that refused it, or 'ok'. */
async function refusers(middleware, keys) {
  const api = await serve(express, ...middleware);
  const names = [];
  for (const key of keys) {
    names.push((await api.get('/').set('X-Key', key)).body.limit_name ?? 'ok');
  }
  return names.join(' ');
}

test.each([quotagate, meter])('a key beside limits is the key of each (%#)', async (make: any) => {
  const gate = make(options({ rate: perMinute(5), daily: { limit: 2, per: 'day' } }));
  expect(await refusers([gate], 'aaabbbcc')).toBe('ok ok daily ok ok daily ok ok');
});

test("a limit's own key comes first", async () => {
  const gate = quotagate(
    options({ own: perMinute(1), shared: perMinute(2, { key: clientAddress }) }),
  );
  expect(await refusers([gate], 'aabc')).toBe('ok own ok shared');
  expect(gate.describe().limits).toMatchObject({ own: { by: 'key' }, shared: { by: 'address' } });
});

test('a limit that inherits the key can fall back on the address', async () => {
  const gate = quotagate(options({ rate: perMinute(1, { anonymous: 'address' }) }));
  expect(await refusers([gate], ['', '', 'a', 'a'])).toBe('ok rate ok rate');
});

test.each([{ grants: () => [{ id: 'pack', amount: 1 }] }, { once: () => 'id' }])(
  'a limit with %p inherits the key too',
  async (single) => {
    const gate = quotagate({ ...options({ single }), store: memoryStore() });
    expect(await refusers([gate], 'aab')).toBe('ok single ok');
  },
);

test('a ceiling still counts by address', async () => {
  const gate = quotagate(options({ rate: perMinute(1) }));
  const flood = gate.ceiling({ name: 'flood', ...perMinute(2) });
  expect(await refusers([flood, gate], 'abc')).toBe('ok ok flood');
});

test('limits that two gates share are left as they were given', async () => {
  const limits = { rate: perMinute(1) };
  quotagate(options(limits));
  expect(quotagate({ limits }).describe().limits.rate.by).toBe('address');
});
