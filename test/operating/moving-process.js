// An app that charges without pause, and changes its store on command. It keeps its own ledger.
const { quotagate } = require('quotagate');
const { open } = require('../support/stores');

const [name, ports] = [process.argv[2], JSON.parse(process.argv[3])];
const IDS = Array.from({ length: 600 }, (_, i) => (i % 3 ? `acct_${i}` : `auth0|${i}`));
const key = (job) => job.id;
const limits = {
  tokens: { limit: 10, overage: Infinity, per: 'month', anchor: () => '2026-06-15T09:00:00Z', key },
  credits: { limit: 1e9, per: 'lifetime', key },
};
const now = () => Date.UTC(2027, 0, 1, 12);

const stores = {};
const storeOf = (kind) => (stores[kind] ??= open[kind](ports[kind]).store);
const gateOn = (kind) =>
  quotagate({ name, limits, now, store: storeOf(kind), storeTimeoutMs: 20_000 });

const ledger = {};
let gate, traffic;
let isRunning = false;

async function spend(id, cost) {
  const { ok, refusal } = await gate.charge({ id }, { cost });
  if (!ok) throw new Error(refusal.error);
  ledger[id] = (ledger[id] ?? 0) + cost;
}

async function runTraffic() {
  for (let i = 0; isRunning; i++) {
    await spend(IDS[(i * 7) % IDS.length], 1 + (i % 3));
    await new Promise((resolve) => setTimeout(resolve, 2));
  }
}

const commands = {
  async stop() {
    isRunning = false;
    await traffic;
    return ledger;
  },
  /** Until it is told to, an app goes on spending in the old store, after the copy too. */
  async use(kind) {
    await commands.stop();
    gate ??= gateOn(kind);
    await Promise.all(IDS.map((id) => spend(id, 10)));
    gate = gateOn(kind);
    isRunning = true;
    traffic = runTraffic();
  },
  /** With `dieAfter`, it is killed while the calls after that many are under way. */
  copy({ from, to, dieAfter }) {
    const store = storeOf(to);
    const { charge } = store;
    if (dieAfter) {
      store.charge = (...args) => {
        const reply = charge(...args);
        if (dieAfter-- === 0) reply.then(() => process.kill(process.pid, 'SIGKILL'));
        return reply;
      };
    }
    return gateOn(to).copyFrom(storeOf(from));
  },
  async books() {
    const [tokens, credits] = [{}, {}];
    for await (const row of gate.list('tokens')) tokens[row.key] = [row.used, row.overage];
    for await (const row of gate.list('credits')) credits[row.key] = row.used;
    return { tokens, credits };
  },
};

process.on('message', async ({ id, command, argument }) =>
  process.send({ id, result: await commands[command](argument) }),
);
