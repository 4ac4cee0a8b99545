// Run in a mount namespace of its own: charges 1,000 callers on a small disk, which is full for a while.
const { execFileSync } = require('node:child_process');
const { rmSync, writeFileSync } = require('node:fs');
const { quotagate } = require('quotagate');
const { open } = require('../support/stores');

const DISK_BYTES = 4e6;

/** Each starts to fill the disk, and gives a function that ends that. */
const culprits = {
  reader(kind, file) {
    const { client } = open[kind](file);
    client.exec('BEGIN; SELECT * FROM quotagate_counters');
    return () => client.exec('COMMIT');
  },
  file(_kind, file) {
    try {
      writeFileSync(`${file}.other`, Buffer.alloc(2 * DISK_BYTES));
    } catch (error) {
      if (error.code !== 'ENOSPC') throw error;
    }
    return () => rmSync(`${file}.other`);
  },
};

async function main([kind, dir, culprit]) {
  execFileSync('mount', ['-t', 'tmpfs', '-o', `size=${DISK_BYTES}`, 'tmpfs', dir]);
  const file = `${dir}/usage.db`;
  const { store, client } = open[kind](file);
  const limits = { quota: { limit: 10, per: 'month', key: (req) => req.id } };
  const gate = quotagate({ name: 'api', store, limits, now: () => Date.UTC(2027, 0, 1) });
  let cause;
  gate.on('storeDown', ({ error }) => (cause = error.message));
  await gate.charge({ id: 'first' });

  const end = culprits[culprit](kind, file);
  for (let i = 1; i < 1000; i++) await gate.charge({ id: `caller-${i}` });
  end();
  await gate.close();
  const { total } = client.prepare('SELECT sum(count) AS total FROM quotagate_counters').get();
  console.log(JSON.stringify({ cause, total }));
}

main(process.argv.slice(2));
