import { mapStore } from '../../docs/examples/map-store';
import { describeFullStores, gateInMemory } from '../support/full-stores';

const LIMIT = { limit: 5, per: 'day' };

describeFullStores((open) => {
  test("ping gives the gate's time", async () => {
    const { gate, clock } = await open(LIMIT);
    expect(await gate.ping()).toBe(clock.ms);
  });
});

test('ping rejects while the store fails, although no request has noticed', async () => {
  const store = mapStore();
  const { gate } = gateInMemory({ ...LIMIT, name: 'api', store });
  jest.spyOn(store, 'read').mockRejectedValueOnce(new Error('down') as never);
  await expect(gate.ping()).rejects.toMatchObject({ code: 'QUOTAGATE_STORE_DOWN' });
  await expect(gate.ping()).resolves.toBeGreaterThan(0);
});

test.each([
  ['1.2.3.4', '1.2.3.4', '1.2.3.4', '1.2.3.4'],
  ['::ffff:1.2.3.4', '1.2.3.4', '1.2.3.4', '::ffff:1.2.3.4'],
  ['2001:DB8::7', '2001:db8::/56', '2001:db8::/56', '2001:DB8::7'],
  ['2001:db8::/56', '2001:db8::/56', '2001:db8::/56', '2001:db8::/56'],
  ['2001:db8::/32', undefined, '2001:db8::/32', '2001:db8::/32'],
  ['10.0.0.0/8', undefined, '10.0.0.0/8', '10.0.0.0/8'],
  ['acme', undefined, 'acme', 'acme'],
  [{ id: 'acme' }, undefined, 'acme', 'acme'],
  [{ ip: '2001:db8::7' }, '2001:db8::/56', '2001:db8::/56', undefined],
])('keyOf %j is %j by address, %j by either and %j by key', async (given, ...expected) => {
  const key = (req) => req.id;
  const limits = { a: LIMIT, b: { ...LIMIT, key, anonymous: 'address' }, c: { ...LIMIT, key } };
  const { gate } = gateInMemory({ limits });
  expect(await Promise.all([...'abc'].map((name) => gate.keyOf(name, given)))).toEqual(expected);
});
