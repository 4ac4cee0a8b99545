// One process of a paid API, driven by its parent's messages. Each `open` replaces its gate.
// Its argument, if any, is the folder of another release to run.
const { createRequire } = require('node:module');
const { open, postgresAt } = require('../support/stores');

const folder = process.argv[2];
const release = folder ? createRequire(`${folder}/package.json`) : require;

let nowMs, gate, closeStore;

const commands = {
  async open({ kind, port, options, atMs }) {
    await commands.close();
    const opened = open[kind](port);
    await opened.ready;
    [nowMs, closeStore] = [atMs, opened.close];
    for (const limit of Object.values(options.limits)) limit.key = () => 'auth0|acme';
    let { store } = opened;
    if (folder && kind === 'postgresStore') {
      store = release('quotagate/postgres').postgresStore(postgresAt(port));
    } else if (folder && kind === 'sqlite') {
      store = release('quotagate/sqlite').sqliteStore(opened.client);
    } else if (folder) store = release('quotagate/redis').redisStore(opened.client);
    gate = release('quotagate').quotagate({ ...options, store, now: () => nowMs });
  },

  async close() {
    await gate?.close();
    await closeStore?.();
    gate = closeStore = undefined;
  },

  /** Makes `count` charges, eight at a time, and gives how many were admitted. */
  async spend({ count, options, trueCosts, isEndless }) {
    let admitted = 0;
    const caller = async () => {
      while (count-- > 0) {
        const charge = await gate.charge({}, options);
        if (!charge.ok) continue;
        admitted++;
        if (trueCosts) await charge.settle(trueCosts);
        if (!isEndless) await charge.release();
      }
    };
    await Promise.all(Array.from({ length: 8 }, caller));
    return admitted;
  },

  setClock: (atMs) => void (nowMs = atMs),
  usage: () => gate.usage({}),
};

process.on('message', async ({ id, command, argument }) => {
  process.send({ id, result: await commands[command](argument) });
});
process.on('disconnect', () => process.exit());
