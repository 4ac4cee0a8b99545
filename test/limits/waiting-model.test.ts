// Seeded traffic from two gates that share a distant store, on fake timers.
import { quotagate } from 'quotagate';
import { unreliableStore } from '../support/unreliable-store';
import { figures } from '../support/full-stores';

// Failover pauses between its probes with this module, which the fake timers leave out.
jest.mock('node:timers/promises', () => ({
  ...jest.requireActual('node:timers/promises'),
  setTimeout: (ms) => new Promise((resolve) => setTimeout(resolve, ms)),
}));

const START_MS = Date.UTC(2027, 0, 1, 12);
beforeEach(() => void jest.useFakeTimers({ now: START_MS }));
afterEach(() => void jest.useRealTimers());

const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
const sum = (list, amountOf) => list.reduce((total, it) => total + amountOf(it), 0);

/** Each call takes effect after half of `tripMs`, and is answered after the other half. */
function distantStore(tripMs) {
  const near = unreliableStore();
  const store: any = { near, algorithms: near.algorithms };
  for (const method of ['charge', 'refund', 'read', 'reset', 'inspect']) {
    store[method] = async (counters, nowMs) => {
      await sleep(tripMs / 2);
      const answer = await near[method](counters, nowMs);
      await sleep(tripMs / 2);
      return answer;
    };
  }
  return store;
}

function seeded(seed) {
  let state = seed * 7919;
  return (below) => Math.floor(((state = (state * 48_271) % 2_147_483_647) / 2 ** 31) * below);
}

/** Each rate, with the most that it may admit within `ms`. */
const RATES = {
  bucket: [{ algorithm: 'token-bucket', limit: 100, per: '1s', burst: 12 }, (ms) => 12 + ms / 10],
  sliding: [{ algorithm: 'sliding', limit: 20, per: '200ms' }, (ms) => 20 * (2 + ms / 200)],
  calendar: [{ limit: 20, per: '200ms' }, (ms) => 20 * (2 + ms / 200)],
} as any;
const FEATURES = [...Object.keys(RATES), 'slots', 'holds', 'chain'];
const [SLOTS, HELD, CREDITS] = [4, 12, 40];

function limitsOf(features) {
  const all = {
    slots: { slots: { concurrent: SLOTS } },
    holds: { holds: { limit: HELD, per: 'month' } },
    chain: {
      chain: { limit: 20, per: '200ms', spillTo: 'credits' },
      credits: { limit: CREDITS, per: 'lifetime' },
    },
  };
  return Object.assign(
    { total: { limit: 1e6, per: 'month' } },
    ...features.map((name) => all[name] ?? { [name]: RATES[name][0] }),
  );
}

async function simulate(seed, trouble) {
  const pick = seeded(seed);
  const features = [...new Set([FEATURES[seed % 6], FEATURES[pick(6)], FEATURES[pick(6)]])];
  const tripMs = [2, 10, 40][pick(3)];
  const store = distantStore(tripMs);
  const options: any = { name: 'api', store, key: (req) => req.key, limits: limitsOf(features) };
  const gates = [quotagate(options), quotagate(options)].map((it) => it.on('storeDown', () => {}));
  const [calls, running] = [[], new Set<any>()];
  const peaks = { count: 0, cost: 0 };
  let turn = 0;

  async function call(made) {
    const { gate, key, cost, maxWait, abortMs } = made;
    const controller = new AbortController();
    if (abortMs) setTimeout(() => controller.abort('gone'), abortMs);
    const holds = features.includes('holds');
    const charge = await gates[gate]
      .charge(
        { key },
        {
          maxWait,
          signal: controller.signal,
          cost: Object.fromEntries(
            ['total', ...features].filter((it) => !/slots|holds/.test(it)).map((it) => [it, cost]),
          ),
          reserve: holds ? { holds: cost } : undefined,
        },
      )
      .catch((reason) => void expect(reason).toBe('gone'));
    Object.assign(made, { ok: charge?.ok === true, endMs: Date.now(), turn: ++turn });
    if (!made.ok) return;
    running.add(made);
    const same = [...running].filter((it) => it.key === key);
    peaks.count = Math.max(peaks.count, same.length);
    peaks.cost = Math.max(
      peaks.cost,
      sum(same, (it) => it.cost),
    );
    await sleep(pick(40));
    running.delete(made);
    await (charge as any).release();
  }

  const isPatient = trouble === 'none';
  const closeAt = trouble === 'close' ? 20 + pick(40) : -1;
  const working = [];
  let closedMs = Infinity;
  for (let i = 0; i < 70; i++) {
    if (trouble === 'outage' && i % 25 === 0) store.near.mode = i === 25 ? 'unreachable' : 'up';
    if (i === closeAt) {
      closedMs = Date.now();
      working.push(gates[0].close());
    }
    const made = {
      gate: closedMs < Infinity || pick(4) === 0 ? 1 : 0,
      key: pick(6) === 0 ? 'b' : 'a',
      cost: [1, 1, 2, 5, 9][pick(5)],
      maxWait: isPatient ? 60_000 : [undefined, 100, 700, 5000, 5000][pick(5)],
      abortMs: !isPatient && pick(6) === 0 ? 1 + pick(300) : 0,
      startMs: Date.now(),
    };
    calls.push(made);
    working.push(call(made));
    if (pick(3) === 0) await jest.advanceTimersByTimeAsync(pick(60));
  }
  await jest.advanceTimersByTimeAsync(isPatient ? 30_000 : 8000);
  expect(calls.filter(({ endMs }) => endMs === undefined)).toEqual([]);
  const reading = Promise.all(
    ['used', 'reserved'].map((it) => figures(gates[1], { key: 'a' }, it)),
  );
  working.push(reading.then(() => Promise.all(gates.map((gate) => gate.close()))));
  await jest.advanceTimersByTimeAsync(1000);
  await Promise.all(working);
  const [used, reserved] = await reading;
  return { features, tripMs, calls, peaks, closedMs, used, reserved };
}

const SEEDS = Array.from({ length: 18 }, (_, i) => i + 1);

describe.each(['none', 'deadlines', 'close', 'outage'])('with trouble: %s', (trouble) => {
  test.each(SEEDS)('charges are served in order, in time and exactly (seed %i)', async (seed) => {
    const run = await simulate(seed, trouble);
    const { features, tripMs, calls, peaks, closedMs, used, reserved } = run;
    const admitted = calls.filter(({ ok }) => ok);
    const own = admitted.filter(({ key }) => key === 'a');
    expect(own.length).toBeGreaterThan(0);
    if (trouble === 'none') expect(admitted).toHaveLength(calls.length);

    expect(used.total).toBe(sum(own, ({ cost }) => cost));
    expect([used.slots ?? 0, reserved.holds ?? 0]).toEqual([0, 0]);

    // A charge has its place in line from the answer to its first attempt.
    const firstAnswerMs = trouble === 'outage' ? 600 : tripMs;
    const passes = (young, old) =>
      young.gate === old.gate &&
      young.key === old.key &&
      young.startMs > old.startMs + firstAnswerMs &&
      young.turn < old.turn;
    expect(admitted.filter((young) => admitted.some((old) => passes(young, old)))).toEqual([]);

    // At worst: the refund of an earlier attempt, a last attempt, its refund, and a read.
    const isLate = ({ gate, startMs, maxWait = 0, abortMs, endMs }) => {
      const stopMs = startMs + Math.min(maxWait + 20, abortMs || Infinity);
      return endMs > Math.min(stopMs, gate === 0 ? closedMs : Infinity) + 4 * firstAnswerMs + 3;
    };
    expect(calls.filter(isLate)).toEqual([]);

    // In an outage each gate limits by itself.
    const gates = trouble === 'outage' ? 2 : 1;
    // Closing a gate ends its slots and holds, though their work goes on.
    if (gates === 1 && trouble !== 'close') {
      if (features.includes('slots')) expect(peaks.count).toBeLessThanOrEqual(SLOTS);
      if (features.includes('holds')) expect(peaks.cost).toBeLessThanOrEqual(HELD);
      if (features.includes('chain')) expect(used.credits).toBeLessThanOrEqual(CREDITS);
    }
    for (const name of features.filter((it) => RATES[it])) {
      const most = gates * RATES[name][1](300 + 2 * firstAnswerMs);
      const costFrom = ({ endMs }) =>
        sum(own, (it) => (it.endMs >= endMs && it.endMs <= endMs + 300 ? it.cost : 0));
      expect(Math.max(...own.map(costFrom))).toBeLessThanOrEqual(most);
    }
  });
});

test.each([
  ['a burst of 1', { algorithm: 'token-bucket', burst: 1 }, 1],
  ['a burst of 100', { algorithm: 'token-bucket', burst: 100 }, 1],
  ['a burst of 10 and mixed costs', { algorithm: 'token-bucket', burst: 10 }, 4],
  ['a sliding limit', { algorithm: 'sliding', limit: 200, per: '400ms' }, 4],
  ['a calendar limit', { limit: 50, per: '100ms' }, 4],
])('a line keeps a pace of 500 a second on a store 10 ms away, with %s', async (_, limit, most) => {
  const options = { name: 'api', store: distantStore(10), key: () => 'a', limit: 500, per: '1s' };
  const gate = quotagate({ ...options, ...limit } as any);
  const costs = Array.from({ length: 400 }, (_, i) => 1 + (i % most));
  const charges = costs.map((cost) => gate.charge({}, { cost, maxWait: '1m' }));
  const done = Promise.all(charges).then((all) => all.every(({ ok }) => ok));
  await jest.advanceTimersByTimeAsync(1.15 * 2 * sum(costs, Number));
  expect(await Promise.race([done, Promise.resolve('still waiting')])).toBe(true);
});
