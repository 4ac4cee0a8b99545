import { quotagate } from 'quotagate';
import { postgresSchema, postgresStore } from 'quotagate/postgres';
import { newCounter, NOW_MS } from '../support/counters';
import { catchWarnings, later, tally, until } from '../support/http';
import { ask, standbyOf } from '../support/postgres-standby';
import { startPostgres } from '../support/servers';
import { describePostgres, startProxy } from '../support/shared';
import { postgresAt } from '../support/stores';

describePostgres('postgresStore with a standby', () => {
  let primary, standby;
  beforeAll(async () => {
    primary = await startPostgres();
    await ask(primary.port, postgresSchema());
    standby = await standbyOf(primary);
  });
  afterAll(async () => {
    await standby?.stop();
    await primary?.stop();
  });
  beforeEach(() => void catchWarnings());

  function openStore(port) {
    const store = postgresStore(postgresAt(port));
    later(() => store.close());
    return store;
  }

  const gateOn = (name, store) =>
    quotagate({
      name,
      store,
      limits: { tokens: { limit: 1e6, per: 'month', key: () => 'caller' } },
      now: () => NOW_MS,
    });

  const countOf = (name) =>
    `SELECT count::int FROM quotagate_counters WHERE id LIKE 'v1:${name}:%'`;

  async function requireStandby(names) {
    await ask(primary.port, `ALTER SYSTEM SET synchronous_standby_names = '${names}'`);
    await ask(primary.port, 'SELECT pg_reload_conf()');
    await until(async () => (await ask(primary.port, 'SHOW synchronous_standby_names')) === names);
  }

  test('a missing synchronous standby is an outage for each process, which loses and doubles nothing', async () => {
    await standby.start();
    await requireStandby('*');
    later(() => requireStandby(''));
    const gates = [0, 1].map(() => gateOn('sync', openStore(primary.port)));
    const events = gates.map((gate) => {
      const seen = [];
      gate.on('storeDown', () => seen.push('down')).on('storeUp', () => seen.push('up'));
      return seen;
    });
    for (const gate of gates) await gate.charge({});
    await standby.stop();

    const statuses = [];
    const waiting = `SELECT count(*)::int FROM pg_stat_activity WHERE wait_event = 'SyncRep'`;
    // Past the time at which a commit is given up for dead, and tried again.
    for (const endMs = performance.now() + 7000; performance.now() < endMs;) {
      const results = await Promise.all(gates.map((gate) => gate.charge({})));
      statuses.push(...results.map(({ refusal }) => refusal?.status ?? 200));
      await new Promise((resolve) => setTimeout(resolve, 100));
    }
    expect([tally(statuses), events]).toEqual([{ 200: statuses.length }, [['down'], ['down']]]);
    expect(await ask(primary.port, waiting)).toBe(2);

    await standby.start();
    await until(() => events.every((seen) => seen.includes('up')));
    await Promise.all(gates.map((gate) => gate.close()));
    expect(await ask(primary.port, countOf('sync'))).toBe(2 + statuses.length);
  }, 60_000);

  test('a read-only server is an error to the app that names the cause', async () => {
    await standby.stop();
    await standby.start();
    await expect(gateOn('replica', openStore(standby.port)).charge({})).rejects.toMatchObject({
      code: 'QUOTAGATE_STORE_REJECTED',
      message: expect.stringMatching(/read-only/),
    });
  });

  // Last, because it ends the primary.
  test('after a failover to a lagging standby, refunds of lost charges take nothing from other usage', async () => {
    await standby.stop();
    await standby.start();
    let current = primary;
    const store = openStore(
      await startProxy(
        () => current.port,
        () => false,
      ),
    );
    const gate = gateOn('lag', store);
    const counter = newCounter();
    const kept = await store.charge([{ ...counter, cost: 500 }], NOW_MS);
    await gate.charge({}, { cost: 30_000 });
    await until(async () => (await ask(standby.port, countOf('lag'))) === 30_000);
    await standby.stop();

    const lost = await store.charge([{ ...counter, cost: 100 }], NOW_MS);
    const charges = [];
    for (let i = 0; i < 8; i++) charges.push(await gate.charge({}, { cost: 4000 }));
    const stream = await gate.charge({}, { cost: 1000 });
    await stream.settle({ tokens: 3000 });
    await primary.crash();
    await standby.start();
    await ask(standby.port, 'SELECT pg_promote()');
    current = standby;

    // Further commits must not make the lost ones look stored.
    for (let i = 0; i < 20; i++) await store.charge([counter], NOW_MS);
    const refund = ({ receipts }: any, cost) =>
      store.refund([{ ...counter, cost, receipt: receipts[0] }], NOW_MS);
    expect(await refund(lost, 100)).toMatchObject({ lost: [true] });
    expect(await refund(kept, 200)).toMatchObject({ lost: [false] });
    expect(await store.read([counter], NOW_MS)).toEqual([320]);

    for (const charge of charges) await charge.settle({ tokens: 300 });
    await stream.settle({ tokens: 3500 });
    await gate.close();
    expect(await ask(standby.port, countOf('lag'))).toBe(35_900);
  });
});
