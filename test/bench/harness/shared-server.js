// The server side of added-time.js: one Express app that times each request, by contender.
const express = require('express');
const { serve } = require('./connection');
const { median } = require('./numbers');

const answer = (_req, res) => res.json({ ok: true });

async function sharedServer({ file, title, redisPort }) {
  const { request = {}, contenders, untilClose } = require(file).comparisons[title];
  const { method = 'GET', url = '/' } = request;
  const stacks = [[]];
  for (const { setUp } of Object.values(contenders)) stacks.push(await setUp({ redisPort }));

  // A router each, so that no contender's route is found later than another's.
  const routers = stacks.map((stack) => {
    const router = express.Router();
    for (const middleware of stack) router.use(middleware);
    return router[method.toLowerCase()](url.split('?')[0], answer);
  });
  const app = express().use((req, res, next) =>
    routers[req.headers['x-contender']](req, res, next),
  );

  const timesUs = stacks.map(() => []);
  const { port } = await serve((req, res) => {
    const times = timesUs[req.headers['x-contender']];
    const stop = () => times.push((performance.now() - entryMs) * 1000);
    // Listening for 'close' only by then puts this listener after the middleware's own.
    res.on('prefinish', untilClose ? () => res.on('close', stop) : stop);
    const entryMs = performance.now();
    app(req, res);
  });
  // A round gives the medians since the one before.
  return () => ({ port, mediansUs: timesUs.map((times) => median(times.splice(0))) });
}

module.exports = { jobs: { sharedServer } };
