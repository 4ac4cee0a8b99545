// A job's own process. The job sets up, and gives the function that runs one round.
const { file, name, options } = JSON.parse(process.argv[2]);

async function main() {
  const round = await require(file).jobs[name](options);
  process.on('message', async (input) => process.send(await round(input)));
  process.send('ready');
}

process.on('disconnect', () => process.exit());
main();
