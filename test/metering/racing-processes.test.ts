import { once } from 'node:events';
import { rmSync } from 'node:fs';
import { startCommanded } from '../support/commanded-process';
import { clockAt, later } from '../support/http';
import { buildPreviousRelease, hasPreviousRelease } from '../support/previous-release';
import { describeStores, patient } from '../support/shared';

const START_MS = clockAt().ms;
const start = (...args) => startCommanded(require.resolve('./billing-process.js'), args);
const sum = (numbers) => numbers.reduce((total, it) => total + it);
const chain = {
  tokens: { limit: 300, per: 'month', keep: '40d', spillTo: 'credits' },
  credits: { limit: 200, per: 'lifetime' },
};

const processes = [];
let folder, previous;
beforeAll(() => {
  processes.push(...Array.from({ length: 4 }, () => start()));
  if (hasPreviousRelease()) previous = start((folder = buildPreviousRelease()));
});
afterEach(() => Promise.all([...processes, previous].map((it) => it?.ask('close'))));
afterAll(() => {
  for (const member of [...processes, previous]) member?.child.kill('SIGKILL');
  if (folder) rmSync(folder, { recursive: true });
});

describeStores((kind, server) => {
  if (/^node-redis|^PostgreSQL$|libsql/.test(kind)) return;
  function openGates(members, limits) {
    const setting = {
      kind,
      port: server().port,
      options: { ...patient(), limits },
      atMs: START_MS,
    };
    return Promise.all(members.map(({ ask }) => ask('open', setting)));
  }

  test('four processes that race on a chain spend exactly the allowance, and then exactly the credits', async () => {
    await openGates(processes, chain);
    const ways = [
      { options: { cost: 2 } },
      { options: { reserve: { tokens: 2 } }, trueCosts: { tokens: 2 } },
    ];
    const race = async (count) =>
      sum(
        await Promise.all(processes.map(({ ask }, i) => ask('spend', { count, ...ways[i % 2] }))),
      );
    expect(await race(35)).toBe(140);
    expect(await processes[0].ask('usage')).toMatchObject({
      tokens: { used: 280 },
      credits: { used: 0 },
    });
    expect(await race(100)).toBe(110);
    expect(await processes[0].ask('usage')).toMatchObject({
      tokens: { used: 300 },
      credits: { used: 200 },
    });
  });

  test('one that is killed mid-stream bills what it settled, and its room is back after a lease', async () => {
    const [owner, rival] = [start(), processes[0]];
    later(() => owner.child.kill('SIGKILL'));
    await openGates([owner, rival], chain);
    const reserving = { count: 1, options: { reserve: { tokens: 400 } } };
    await owner.ask('spend', { ...reserving, trueCosts: { tokens: 37 }, isEndless: true });
    owner.child.kill('SIGKILL');
    await once(owner.child, 'exit');
    await rival.ask('setClock', START_MS + 29_999);
    expect(await rival.ask('spend', reserving)).toBe(0);
    await rival.ask('setClock', START_MS + 30_000);
    expect(await rival.ask('spend', reserving)).toBe(1);
    expect(await rival.ask('usage')).toMatchObject({
      tokens: { used: 37, reserved: 0 },
      credits: { used: 0 },
    });
  });

  if (kind === 'MariaDB') return; // The last release had no rowStore.

  (hasPreviousRelease() ? test : test.skip)(
    'a process of the last release counts beside this one, and nothing is lost',
    async () => {
      const limits = {
        tokens: { limit: 2000, overage: 1e6, per: 'month', keep: '40d', unit: 'tokens' },
        images: { limit: 500, per: 'month', spillTo: 'credits' },
        credits: { limit: 1e6, per: 'lifetime' },
        calls: { limit: 400, per: 'day', algorithm: 'sliding' },
        streams: { concurrent: 50 },
      };
      const members = [previous, processes[0], processes[1]];
      await openGates(members, limits);
      const trueCosts = { tokens: 7, images: 3 };
      // Each release charges ahead and reserves, so each meets the other's records and holds.
      const ways = [{ cost: { tokens: 50, images: 3 } }, { reserve: { tokens: 50, images: 50 } }];
      const admitted = await Promise.all(
        members.flatMap(({ ask }) =>
          ways.map((options) => ask('spend', { count: 75, trueCosts, options })),
        ),
      );
      expect([sum(admitted), Math.min(...admitted) > 0]).toEqual([400, true]);
      for (const { ask } of members) {
        expect(await ask('usage')).toMatchObject({
          tokens: { used: 2800, overage: 800, reserved: 0 },
          images: { used: 500 },
          credits: { used: 700 },
          calls: { used: 400 },
          streams: { used: 0 },
        });
      }
    },
  );
}, /./);
