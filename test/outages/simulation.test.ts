import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import fc from 'fast-check';
import { memoryStore, quotagate } from 'quotagate';
import { rowStore } from 'quotagate/row-store';
import { catchWarnings, clockAt, until } from '../support/http';
import { mapBackend } from '../support/map-backend';
import { connect, describeStores } from '../support/shared';
import { unreliableBackend } from '../support/unreliable-backend';
import { unreliableStore } from '../support/unreliable-store';

const KEYS = ['a', 'b'];
const key = (req) => req.id;
const limits = {
  tokens: { limit: 150, per: 'month', keep: '40d', key, spillTo: 'extra' },
  extra: { limit: 1e6, per: 'month', key },
};

/** A primary with a replica that lags. A failover loses the writes since the last `replicate`. */
function replicatedStore(nowMs) {
  const log = [];
  const lostWrites = [];
  let [data, replicated]: any = [memoryStore(), 0];
  const store = {
    algorithms: data.algorithms,
    read: (counters) => data.read(counters, nowMs),
    inspect: (counters) => data.inspect(counters, nowMs),
    reset: () => {},
    charge(counters) {
      const result = data.charge(counters, nowMs);
      if (!result.charged) return result;
      const write = { method: 'charge', counters, key: counters[0].key, left: counters[0].cost };
      log.push(write);
      return { ...result, receipts: counters.map(() => write) };
    },
    refund(all) {
      // A real replica copies each record's stamp. This one would choose its own as it replays the log.
      const counters = all
        .filter(({ receipt }) => !receipt?.isLost)
        .map((counter) => ({ ...counter, period: undefined }));
      for (const { receipt, cost } of all.filter((it) => it.receipt)) {
        // The gate is told of the loss, and so can make it good.
        receipt.left = receipt.isLost ? 0 : receipt.left - cost;
      }
      data.refund(counters, nowMs);
      log.push({ method: 'refund', counters });
      return { lost: all.map(({ receipt }) => receipt?.isLost === true) };
    },
    replicate: () => void (replicated = log.length),
    failOver() {
      for (const write of log.splice(replicated)) {
        lostWrites.push(Object.assign(write, { isLost: true }));
      }
      data = memoryStore();
      for (const { method, counters } of log) data[method](counters, nowMs);
    },
    /** Charges that it lost and was never asked about again, less refunds that it lost. */
    lossOf(id) {
      const charges = lostWrites.filter((write) => write.key === id).map(({ left }) => left);
      const refunds = lostWrites
        .flatMap(({ method, counters }) => (method === 'refund' ? counters : []))
        .filter((counter) => counter.key === id && !counter.receipt?.isLost);
      return [...charges, ...refunds.map(({ cost }) => -cost)].reduce((sum, it) => sum + it, 0);
    },
  };
  return store;
}

const anyStep = (failures) =>
  fc.oneof(
    {
      weight: 6,
      arbitrary: fc.record({
        gate: fc.nat(2),
        id: fc.constantFrom(...KEYS),
        cost: fc.integer({ min: 1, max: 30 }),
        reserve: fc.nat(9),
      }),
    },
    { weight: 5, arbitrary: fc.record({ of: fc.nat(), settle: fc.nat(40) }) },
    { weight: 1, arbitrary: fc.record({ of: fc.nat(), settle: fc.constant('refund') }) },
    {
      weight: 2,
      arbitrary: fc.record({
        gate: fc.nat(2),
        mode: fc.constantFrom('up', 'up', 'up', 'silent', 'unreachable', ...failures),
      }),
    },
    { weight: 2, arbitrary: fc.record({ server: fc.constantFrom('replicate', 'failOver') }) },
    { weight: 3, arbitrary: fc.record({ waitMs: fc.nat(120) }) },
  );

const runsOf = (numRuns, failures) =>
  fc.sample(fc.array(fc.noBias(anyStep(failures)), { minLength: 80, maxLength: 80 }), {
    seed: 18,
    numRuns,
  });

/**
 * Three gates take the steps. Each has one of `stores`, which fails as its link's `mode` says.
 * A charge whose receipt expires is made good only by a lower settle, so such runs end with one.
 */
async function run(steps, i, { stores, links, server, expiresReceipts = false }: any) {
  const { now } = clockAt();
  const name = randomUUID();
  const gates: any[] = stores.map((store) =>
    quotagate({ name, store, limits, now, storeTimeoutMs: server ? 30 : 250 } as any),
  );
  for (const gate of gates) {
    for (const id of KEYS) await gate.charge({ id }, { cost: 0, reserve: { tokens: 0 } });
  }

  const works = [];
  async function settle(work, cost) {
    const charge = await work.charge;
    if (!charge.ok) return;
    work.trueCost = cost === 'refund' ? 0 : cost;
    await (cost === 'refund' ? charge.refund() : charge.settle({ tokens: cost }));
  }
  const settling = [];
  for (const {
    gate,
    id,
    cost,
    reserve,
    of,
    settle: trueCost,
    mode,
    server: action,
    waitMs,
  } of steps) {
    if (id) {
      works.push({
        id,
        cost,
        trueCost: cost,
        charge: gates[gate].charge({ id }, { cost, reserve: { tokens: reserve } }),
      });
    } else if (mode) {
      const isFirstCharge = ({ hold, cost }) =>
        hold?.weight > 0 && cost > 0 && works.at(-1)?.cost === cost;
      links[gate].mend();
      links[gate].mode =
        mode !== 'forgets'
          ? mode
          : (counter) => (expiresReceipts && isFirstCharge(counter) ? mode : 'up');
    } else if (action) server?.[action]();
    else if (waitMs !== undefined) await sleep(waitMs);
    else if (works.length > 0) settling.push(settle(works[of % works.length], trueCost));
  }
  for (const link of links) link.mend();
  await Promise.all(settling);
  const admitted = [];
  for (const work of works) {
    if (expiresReceipts) await settle(work, Math.min(work.trueCost, work.cost - 1));
    await (await work.charge).release();
    if ((await work.charge).ok) admitted.push(work);
  }
  await until(() => gates.every((gate) => !gate.isStoreDown));
  await Promise.all(gates.map((gate) => gate.close()));

  for (const id of KEYS) {
    const { tokens, extra } = await gates[0].usage({ id });
    const billed = admitted.reduce((sum, work) => sum + (work.id === id ? work.trueCost : 0), 0);
    expect([i, id, tokens.used + extra.used]).toEqual([i, id, billed - (server?.lossOf(id) ?? 0)]);
  }
}

test('through outages, lost replies, expired receipts and failovers, the store ends equal to the ledger', async () => {
  catchWarnings();
  const hadLosses = await Promise.all(
    runsOf(80, ['keeps replies', 'forgets']).map(async (steps, i) => {
      const server = replicatedStore(clockAt().ms);
      const links = [0, 1, 2].map(() => unreliableStore(server));
      await run(steps, i, { stores: links, links, server, expiresReceipts: i % 2 === 1 });
      return KEYS.some((id) => server.lossOf(id) !== 0);
    }),
  );
  expect(new Set(hadLosses)).toEqual(new Set([true, false]));
});

function simulateRowStore(numRuns, openBackend) {
  test('through outages, lost replies and late or repeated commits, rowStore ends equal to the ledger', async () => {
    catchWarnings();
    const all = [];
    await Promise.all(
      runsOf(numRuns, ['loses replies', 'arrives late', 'sends twice']).map(async (steps, i) => {
        const backend = await openBackend();
        const links = [0, 1, 2].map(() => unreliableBackend(backend));
        all.push(...links);
        await run(steps, i, { stores: links.map(rowStore), links });
      }),
    );
    expect(all.some(({ lostReplies }) => lostReplies > 0)).toBe(true);
    expect(all.some(({ lateOutcomes }) => lateOutcomes.length > 0)).toBe(true);
  });
}

describe('on a Map', () => simulateRowStore(60, mapBackend));
describeStores(
  (kind, server) => simulateRowStore(16, async () => (await connect(kind, server().port)).client),
  /MariaDB/,
);
