import { rmSync } from 'node:fs';
import { quotagate } from 'quotagate';
import { collect } from '../../support/full-stores';
import { clockAt, later } from '../../support/http';
import { buildPreviousRelease, hasPreviousRelease } from '../../support/previous-release';
import { connect, describeStores, patient } from '../../support/shared';
import { postgresAt } from '../../support/stores';

(hasPreviousRelease() ? describe : describe.skip)('beside the last release', () => {
  let dir;
  beforeAll(() => void (dir = buildPreviousRelease()));
  afterAll(() => rmSync(dir, { recursive: true }));
  const released = (path) => jest.requireActual<any>(`${dir}/dist/${path}`);

  describeStores((kind, server) => {
    if (/^node-redis|^PostgreSQL$|libsql/.test(kind)) return;

    async function releasedStore() {
      const { port } = server();
      const { client } = await connect(kind, port);
      if (kind === 'sqlite') return released('stores/sqlite').sqliteStore(client);
      if (kind !== 'postgresStore') return released('stores/redis').redisStore(client);
      return released('stores/postgres').postgresStore(postgresAt(port));
    }

    test.each(['acme', 'Zoë, "Ltd".00000000000000007]'])(
      "each reads and rewrites the other's period record, for the key %s",
      async (key) => {
        const limit = (req) => req.limit;
        const tokens = { limit, per: 'month', keep: '400d', overage: Infinity, key: () => key };
        const options = { ...patient(), now: clockAt().now, limits: { tokens } };
        const { store } = await connect(kind, server().port);
        const current = quotagate({ ...options, store } as any) as any;
        const oldStore = await releasedStore();
        const old = released('index').quotagate({ ...options, store: oldStore });
        later(() => Promise.all([current.close(), old.close().then(() => oldStore.close?.())]));
        const events = [];
        old.on('storeDown', (event) => events.push(event));
        const expectBill = async (bill) => {
          const period = { key, start: '2027-01-01T00:00:00Z', reset: '2027-02-01T00:00:00Z' };
          for (const gate of [old, current]) {
            expect(await collect(gate.list('tokens'))).toEqual([{ ...period, ...bill }]);
          }
        };

        const first = await current.charge({ limit: 100 }, { cost: 120 });
        expect((await old.usage({ limit: 5 })).tokens).toMatchObject({ used: 120, overage: 20 });
        await old.charge({ limit: 100 }, { cost: 10 });
        await expectBill({ limit: 100, used: 130, overage: 30 });
        await old.charge({ limit: 200 }, { cost: 10 });
        await expectBill({ limit: 200, used: 140, overage: 0 });
        await first.settle({ tokens: 110 });
        await current.charge({ limit: 150 }, { cost: 30 });
        await expectBill({ limit: 150, used: 160, overage: 10 });
        expect(events).toEqual([]);
      },
    );
  }, /Redis|PostgreSQL|SQLite/);
});
