import { randomUUID } from 'node:crypto';
import { quotagate } from 'quotagate';
import { clockAt, later, until } from '../support/http';
import { connect, describeStores, patient } from '../support/shared';

const POLICIES = ['local', 'allow', 'deny'];
const key = (req) => req.id;
const limits = {
  streams: { concurrent: 3, key },
  tokens: { limit: 10_000, per: 'day', keep: '7d', key },
};
const reserve = (gate, id, tokens = 100) => gate.charge({ id }, { cost: { tokens } });

describeStores((kind, server) => {
  if (/^node-redis|^PostgreSQL$/.test(kind)) return;
  const each = (action) => Promise.all((server().nodes ?? [server()]).map((it) => it[action]()));

  /** A gate with work under way, and a second opinion of what the store holds. */
  async function busyGate(whenStoreFails) {
    const clock = clockAt();
    const options = { name: randomUUID(), limits, now: clock.now };
    const open = async (more) => {
      const { store } = await connect(kind, server().port);
      const gate = quotagate({ ...more, ...options, store }).on('storeDown', () => {});
      later(() => gate.close());
      return gate;
    };
    const gate = await open({ whenStoreFails, storeTimeoutMs: 1000 });
    const yesterday = clock.ms;
    const past = await reserve(gate, 'up', 77);
    await past.release();
    clock.advance(86_400_000);
    const running = {};
    for (const id of ['up', 'down', 'zigzag', 'refunded', 'long']) {
      running[id] = await reserve(gate, id);
    }
    return { whenStoreFails, gate, clock, yesterday, running, witness: () => open(patient()) };
  }

  async function workThroughOutage({ whenStoreFails, gate, clock, yesterday, running }) {
    const { up, down, zigzag, refunded } = running;
    // These leave before the gate knows of the outage, so it cannot tell whether they arrived.
    await Promise.all([
      up.settle({ tokens: 250 }),
      down.settle({ tokens: 40 }),
      zigzag.settle({ tokens: 900 }),
      refunded.refund(),
    ]);
    await zigzag.settle({ tokens: 30 });
    await zigzag.settle({ tokens: 60 });
    await Promise.all([up.release(), down.release(), zigzag.release()]);

    const fresh = [];
    for (let i = 0; i < 4; i++) fresh.push(await reserve(gate, 'fresh'));
    expect(fresh.map(({ refusal }) => refusal?.status ?? 200)).toEqual(
      { local: [200, 200, 200, 429], allow: [200, 200, 200, 200], deny: [503, 503, 503, 503] }[
        whenStoreFails
      ],
    );
    for (const charge of fresh) await charge.settle({ tokens: 7 });
    for (const charge of fresh.slice(1)) await charge.release();
    running.fresh = fresh[0];

    // Two leases go by. Any charge renews the slots that are due.
    for (let i = 0; i < 3; i++) {
      clock.advance(20_000);
      await (await reserve(gate, 'passer-by')).refund();
    }
    for (const at of [yesterday, clock.ms]) {
      await expect(gate.usage({ id: 'up' }, { at })).rejects.toMatchObject({
        code: 'QUOTAGATE_STORE_DOWN',
      });
    }
  }

  async function expectExact({ whenStoreFails, gate, yesterday, running, witness: openWitness }) {
    await until(() => !gate.isStoreDown);
    const witness = await openWitness();
    const expectStored = async (expected) => {
      const stored = {};
      await until(async () => {
        for (const id of Object.keys(expected)) {
          const { tokens, streams } = await witness.usage({ id });
          stored[id] = { tokens: tokens.used, slots: streams.used };
        }
        return JSON.stringify(stored) === JSON.stringify(expected);
      }, 5000).catch(() => {});
      expect({ whenStoreFails, stored }).toEqual({ whenStoreFails, stored: expected });
    };
    const freshTokens = { local: 21, allow: 28, deny: 0 }[whenStoreFails];
    await expectStored({
      up: { tokens: 250, slots: 0 },
      down: { tokens: 40, slots: 0 },
      zigzag: { tokens: 60, slots: 0 },
      refunded: { tokens: 0, slots: 0 },
      'passer-by': { tokens: 0, slots: 0 },
      long: { tokens: 100, slots: 1 },
      fresh: { tokens: freshTokens, slots: whenStoreFails === 'local' ? 1 : 0 },
    });
    expect((await gate.usage({ id: 'up' }, { at: yesterday })).tokens.used).toBe(77);

    await Promise.all([running.long.release(), running.fresh.refund()]);
    await expectStored({
      long: { tokens: 100, slots: 0 },
      fresh: { tokens: Math.max(0, freshTokens - 7), slots: 0 },
    });
  }

  test.each([
    ['killed and restarted', 'kill', 'start'],
    ['frozen', 'freeze', 'thaw'],
  ])(
    '%s: under each policy, every settle counts once and no slot leaks or doubles',
    async (_how, fail, mend) => {
      const apps = await Promise.all(POLICIES.map(busyGate));
      await each(fail);
      await Promise.all(apps.map(workThroughOutage)).finally(() => each(mend));
      await Promise.all(apps.map(expectExact));
    },
    60_000,
  );
});
