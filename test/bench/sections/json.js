// The CPU to read and validate 64 KB of JSON.
const assert = require('node:assert');
const { ajvCheck, largeBody } = require('../fixtures/documents');
const { drive, newRequest } = require('../harness/drive');
const { mapValues } = require('../harness/numbers');
const { report } = require('../harness/report');
const { interleave } = require('../harness/workers');

const PEER_STACK = 'express.json, then ajv';

const STACKS = {
  quotagate: (schema) => [require('quotagate').validate({ body: schema })],
  [PEER_STACK]: (schema) => [require('express').json(), ajvCheck('body', schema)],
};

/** As on a server, the event loop turns between requests, and lets their garbage go. */
const turn = (_req, _res, next) => setImmediate(next);

function post(body) {
  const req = newRequest('key');
  req.method = 'POST';
  req.headers = { 'content-type': 'application/json', 'content-length': `${body.length}` };
  req.push(body);
  req.push(null);
  req.complete = true;
  return req;
}

const jobs = {
  json({ contender, underAllOf }) {
    const { schema, json } = largeBody();
    const stack = [...STACKS[contender](underAllOf ? { allOf: [schema] } : schema), turn];
    const body = Buffer.from(JSON.stringify(json));
    return async () => {
      const { cpuUs, lastResponse } = await drive(stack, {
        count: 300,
        requestFor: () => post(body),
      });
      assert.deepEqual(lastResponse.req.body, json);
      return { cpuUs };
    };
  },
};

async function compare({ title, underAllOf, bounds }) {
  const jobFor = (_, contender) => ({
    file: __filename,
    name: 'json',
    options: { contender, underAllOf },
  });
  const results = await interleave(mapValues(STACKS, jobFor), { rounds: 11 });
  return report({ title, unit: 'µs', values: mapValues(results, ({ cpuUs }) => cpuUs), bounds });
}

const run = async () => [
  ...(await compare({
    title: 'A 64 KB JSON body under a plain schema, CPU',
    bounds: [{ against: PEER_STACK, atMost: 1 }],
  })),
  ...(await compare({ title: 'The same under allOf', underAllOf: true })),
];

module.exports = { jobs, run };
