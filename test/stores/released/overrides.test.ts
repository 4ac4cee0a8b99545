import { rmSync } from 'node:fs';
import { quotagate } from 'quotagate';
import { clockAt, later } from '../../support/http';
import { buildPreviousRelease, hasPreviousRelease } from '../../support/previous-release';
import { connect, patient } from '../../support/shared';
import { startSqlite } from '../../support/stores';

(hasPreviousRelease() ? test : test.skip)(
  "the last release and this one obey each other's overrides",
  async () => {
    const [dir, file] = [buildPreviousRelease(), startSqlite()];
    const released = (path) => jest.requireActual<any>(`${dir}/dist/${path}`);
    const { client, store, close } = await connect('sqlite', file.port);
    const clock = clockAt();
    const limit = { limit: 10, per: 'month', key: () => 'a' };
    const options: any = { ...patient(), ...limit, now: clock.now, overrides: true };
    const current: any = quotagate({ ...options, store });
    const oldStore = released('stores/sqlite').sqliteStore(client);
    const old = released('index').quotagate({ ...options, store: oldStore });
    later(async () => {
      await Promise.all([current.close(), old.close()]).then(close);
      file.stop();
      rmSync(dir, { recursive: true });
    });
    async function expectBoth(outcome) {
      clock.advance(5000);
      for (const gate of [old, current]) {
        const { refusal, usage } = await gate.charge({});
        expect(refusal?.error ?? usage.default.limit).toBe(outcome);
      }
    }

    await old.override('default', 'a', { limit: 100, add: 5, for: '7d', note: 'both' });
    await expectBoth(105);
    const rest = { until: '2027-01-08T12:00:00Z', note: 'both' };
    expect((await current.overrides()).map(({ override }) => override)).toEqual([
      { limit: 100, ...rest },
      { add: 5, ...rest },
    ]);
    await current.override('default', 'a', { add: 20, for: '1h' });
    await expectBoth(120);
    await current.override('default', 'a', { block: true });
    clock.advance(7_200_000);
    await expectBoth('blocked');
    await current.override('default', 'a', { block: null });
    await expectBoth(100);
    await current.override('default', 'a', { add: 1 });
    await old.override('default', 'a', null);
    await expectBoth(10);
  },
);
