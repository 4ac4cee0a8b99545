import { once } from 'node:events';
import { connect } from 'node:net';
import fc from 'fast-check';
import { startCommanded } from '../support/commanded-process';
import { later, until } from '../support/http';
import { describeStores, patient } from '../support/shared';

const LEASE_MS = 1000;
const ANCHOR = '2026-10-31T09:30:00Z';
const PERIOD_END_MS = Date.parse('2027-01-31T09:30:00Z');
const START_MS = PERIOD_END_MS - 60_000;
const ACCOUNTS = ['ann', 'bob', 'cy'];
const CAP = 3;

const tokens = { limit: 1e9, per: 'month', anchor: ANCHOR, timeZone: 'Asia/Tokyo', keep: '40d' };

const startProcess = () => startCommanded(require.resolve('./metered-process.js'));

/** Gives the status, unless the client hangs up first. */
async function request({ port }, work) {
  const socket = connect(port, '127.0.0.1').on('error', () => {});
  socket.write(`GET / HTTP/1.1\r\nHost: test\r\nX-Work: ${JSON.stringify(work)}\r\n\r\n`);
  if (work.hangUp === 'at once') return void (await once(socket.end().resume(), 'close'));
  const [head] = await once(socket, 'data');
  if (work.isEndless) later(() => socket.destroy());
  else socket.destroy();
  return Number(`${head}`.slice(9, 12));
}

const anyWork = fc.record(
  {
    account: fc.constantFrom(...ACCOUNTS),
    process: fc.nat(3),
    isJob: fc.boolean(),
    hangUp: fc.constantFrom(undefined, undefined, 'at once', 'mid-stream'),
    estimate: fc.nat(500),
    steps: fc.array(
      fc.record({
        tokens: fc.oneof({ weight: 4, arbitrary: fc.nat(1000) }, fc.constantFrom<any>(0, 'refund')),
        isAwaited: fc.boolean(),
        pauseMs: fc.nat(8),
      }),
      { maxLength: 4 },
    ),
  },
  { noNullPrototype: true },
);

function trueCosts({ estimate, steps }) {
  const last = steps.at(-1)?.tokens ?? estimate;
  const isRefunded = steps.some((step) => step.tokens === 'refund');
  return { tokens: last === 'refund' ? 0 : last, requests: isRefunded ? 0 : 1 };
}

function mostAtOnce(runs) {
  const runningAt = (at) => runs.filter(({ start, end }) => start <= at && at < end).length;
  return Math.max(...runs.map(({ start }) => runningAt(start)));
}

const processes = [];
beforeAll(() => void processes.push(...Array.from({ length: 4 }, startProcess)));
afterAll(() => processes.forEach(({ child }) => child.kill('SIGKILL')));
afterEach(() => askAll('close'));

const askAll = (command, argument?, members = processes) =>
  Promise.all(members.map(({ ask }) => ask(command, argument)));

describeStores((kind, server) => {
  if (kind.startsWith('node-redis')) return;
  const hasSlots = kind !== 'PostgreSQL';
  async function openGates(limits, members = processes) {
    const options = { ...patient(), limits };
    const setting = { kind, port: server().port, options, atMs: START_MS };
    // One by one, because rate-limiter-flexible fails if two processes create its table at once.
    for (const member of members) member.port = await member.ask('open', setting);
  }
  const usage = (account, at?) => processes[0].ask('usage', { account, at });

  test('four processes reserve, settle, refund and hang up across the end of a period', async () => {
    const requests = { limit: 1e6, per: 'month' };
    const streams = { concurrent: CAP, lease: '1h' };
    await openGates({ requests, tokens, ...(hasSlots && { streams }) });
    const works = fc
      .sample(fc.noBias(anyWork), { seed: kind.length, numRuns: 300 })
      .map((work, id) => ({ ...work, id }));

    const queue = works.values();
    const caller = async () => {
      for (const work of queue) {
        if (work.id === 150) void askAll('setClock', PERIOD_END_MS);
        const member = processes[work.process];
        await (work.isJob ? member.ask('job', work) : request(member, work));
      }
    };
    await Promise.all(Array.from({ length: 12 }, caller));

    // A client that hung up at once may have left its charge on the way, so this looks until all agree.
    const observe = async () => {
      const states = await askAll('state');
      const runs = states.flatMap((state) => state.runs);
      const [stored, expected] = [{ unfinished: 0 }, { unfinished: 0 }];
      for (const { unfinished } of states) stored.unfinished += unfinished;
      for (const account of ACCOUNTS) {
        const [now, before] = [await usage(account), await usage(account, START_MS)];
        const own = runs.filter(({ id }) => works[id].account === account);
        const sum = (name) => own.reduce((total, { id }) => total + trueCosts(works[id])[name], 0);
        expected[account] = { tokens: sum('tokens'), requests: sum('requests'), slots: 0 };
        stored[account] = {
          tokens: before.tokens.used + now.tokens.used,
          requests: now.requests.used,
          slots: hasSlots ? now.streams.used : 0,
        };
      }
      return { runs, stored, expected };
    };
    let seen;
    await until(async () => {
      seen = await observe();
      return JSON.stringify(seen.stored) === JSON.stringify(seen.expected);
    }, 10_000).catch(() => {});
    expect(seen.stored).toEqual(seen.expected);
    expect(seen.runs.length).toBeGreaterThan(50);
    expect((await usage('ann')).tokens.used).toBeGreaterThan(0);
    expect((await usage('ann', START_MS)).tokens.used).toBeGreaterThan(0);
    if (!hasSlots) return;

    const runsOf = (account) => seen.runs.filter(({ id }) => works[id].account === account);
    expect(Math.max(...ACCOUNTS.map((account) => mostAtOnce(runsOf(account))))).toBe(CAP);
    expect(seen.runs.length).toBeLessThan(works.length);
  }, 60_000);

  if (!hasSlots) return;

  test("a stream and a job keep their slots for many leases, and lose them one lease after their process's death", async () => {
    const [owner, rival] = [startProcess(), processes[0]];
    later(() => owner.child.kill('SIGKILL'));
    const streams = { concurrent: 2, lease: `${LEASE_MS / 1000}s` };
    await openGates({ tokens, streams }, [owner, rival]);
    const work = { account: 'ann', estimate: 10, steps: [] };
    expect(await request(owner, { ...work, isEndless: true })).toBe(200);
    expect(await owner.ask('job', { ...work, isEndless: true })).toBe(true);

    let nowMs = START_MS;
    const calls = async () => (await owner.ask('state')).storeCalls;
    for (let step = 0; step < 4; step++) {
      const before = await calls();
      await askAll('setClock', (nowMs += LEASE_MS - 1), [owner, rival]);
      expect(await request(rival, work)).toBe(429);
      await until(async () => (await calls()) >= before + 2);
    }

    owner.child.kill('SIGKILL');
    await once(owner.child, 'exit');
    await rival.ask('setClock', nowMs + LEASE_MS - 1);
    expect(await request(rival, work)).toBe(429);
    await rival.ask('setClock', nowMs + LEASE_MS);
    expect(await usage('ann')).toMatchObject({ streams: { used: 0 }, tokens: { used: 20 } });
    expect(await request(rival, work)).toBe(200);
  });
});
