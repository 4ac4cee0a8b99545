// npm run bench [-- section ...]. Exits with 1 if a required bound is missed or a part cannot run.
// Of express, features and metering, `section:word` runs the comparisons with that word in the title.
const os = require('node:os');
const { measure } = require('./harness/report');

/** Each module's `run()` prints its tables, and gives the required bounds that were missed. */
const SECTIONS = {
  express: './sections/express',
  features: './sections/features',
  metering: './sections/metering',
  customers: './sections/customers',
  memory: './sections/memory',
  redis: './sections/redis',
  postgres: './sections/postgres',
  throughput: './sections/throughput',
  heap: './sections/heap',
  json: './sections/json',
  scale: './sections/scale',
  startup: './sections/startup',
};

async function main(chosen) {
  const names = Object.keys(SECTIONS);
  const parts = (chosen.length > 0 ? chosen : names).map((part) => part.split(':'));
  const unknown = parts.map(([name]) => name).find((name) => !names.includes(name));
  if (unknown) throw new Error(`No section is named ${unknown}. Choose from ${names.join(', ')}.`);
  console.log(`Node ${process.version}, ${os.arch()}, ${os.availableParallelism()} cores`);
  const missed = [];
  for (const [name, only] of parts) {
    const startMs = performance.now();
    console.log(`\n== ${name} ==`);
    missed.push(...(await measure(name, () => require(SECTIONS[name]).run(only))));
    console.log(`\n(${name} took ${Math.round((performance.now() - startMs) / 1000)} s)`);
  }
  console.log(missed.length === 0 ? '\nEvery required bound holds.' : '\nMissed:');
  for (const bound of missed) console.log(`  ${bound}`);
  if (missed.length > 0) process.exitCode = 1;
}

main(process.argv.slice(2)).catch((error) => {
  console.error(error.message);
  process.exitCode = 1;
});
