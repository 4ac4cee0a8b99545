// One process of a paid API, driven by its parent's messages. Each `open` replaces its gate.
const { once } = require('node:events');
const { setTimeout: sleep } = require('node:timers/promises');
const express = require('express');
const { quotagate, refund, settle } = require('quotagate');
const { open } = require('../support/stores');

let nowMs, gate, server, closeStore;
/** The work that was admitted, with the times between which it surely held its slot. */
let runs;
let unfinished, storeCalls;

/** The same clock in every process of a machine. */
const monotonic = () => Number(process.hrtime.bigint() / 1000n);

/** @param charge Has `settle` and `refund`. */
async function follow({ steps }, charge) {
  const calls = [];
  for (const { tokens, isAwaited, pauseMs } of steps) {
    await sleep(pauseMs);
    calls.push(tokens === 'refund' ? charge.refund() : charge.settle({ tokens }));
    if (isAwaited) await calls.at(-1);
  }
  return calls;
}

function begin({ id }) {
  const run = { id, start: monotonic() };
  runs.push(run);
  unfinished++;
  return () => (run.end ??= monotonic());
}

async function answer(req, res) {
  const { work } = req;
  const endRun = begin(work);
  if (res.closed) endRun();
  res.prependListener('close', endRun);
  if (work.hangUp === 'mid-stream' || work.isEndless) res.write('begun');
  if (work.hangUp && !res.closed) await once(res, 'close');
  const calls = await follow(work, {
    settle: (costs) => settle(req, costs),
    refund: () => refund(req),
  });
  if (work.isEndless) await once(res, 'close');
  endRun();
  // A handler whose client has left a stream owes no `end`.
  if (work.hangUp !== 'mid-stream' && !work.isEndless) res.end();
  await Promise.all(calls);
  unfinished--;
}

const commands = {
  async open({ kind, port, options, atMs }) {
    await commands.close();
    const { store, ready, close } = open[kind](port);
    await ready;
    [nowMs, closeStore, runs, unfinished, storeCalls] = [atMs, close, [], 0, 0];
    for (const limit of Object.values(options.limits)) {
      limit.key = (req) => req.work.account;
      if (limit.anchor) {
        limit.anchor = (
          (anchor) => () =>
            anchor
        )(limit.anchor);
      }
    }
    const cost = { tokens: (req) => req.work.estimate };
    gate = quotagate({ ...options, store, cost, now: () => nowMs });
    gate.on('storeCall', () => storeCalls++);
    server = express()
      .use((req, _res, next) => ((req.work = JSON.parse(req.get('x-work'))), next()))
      .use(gate, answer)
      .listen(0, '127.0.0.1');
    await once(server, 'listening');
    return server.address().port;
  },

  async close() {
    server?.close().closeAllConnections();
    await gate?.close();
    await closeStore?.();
    server = gate = closeStore = undefined;
  },

  /** Whether it was admitted. */
  async job(work) {
    const charge = await gate.charge({ work });
    if (!charge.ok) return false;
    const endRun = begin(work);
    // A job's refund frees its slot.
    const calls = await follow(work, { ...charge, refund: () => (endRun(), charge.refund()) });
    if (work.isEndless) return true;
    endRun();
    await Promise.all([...calls, charge.release()]);
    unfinished--;
    return true;
  },

  setClock: (atMs) => void (nowMs = atMs),
  usage: ({ account, at }) => gate.usage({ work: { account } }, { at }),
  state: () => ({ runs, unfinished, storeCalls }),
};

process.on('message', async ({ id, command, argument }) => {
  process.send({ id, result: await commands[command](argument) });
});
process.on('disconnect', () => process.exit());
