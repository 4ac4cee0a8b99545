// quotagate against its peers, inside Express.
const { ajvCheck, smallBody } = require('../fixtures/documents');
const { LIMIT, openGate } = require('../fixtures/gates');
const { byName, LIBRARIES, openLimiter, WITH_BARE_MAP } = require('../fixtures/limiters');
const { consumeAndReward, lockout } = require('../fixtures/logins');
const { compareInExpress } = require('../harness/added-time');

const limiters = (names, options) =>
  byName(names, (limiter) => ({
    setUp: ({ redisPort }) => openLimiter({ limiter, redisPort, ...options }),
  }));

const PEER_STACK = 'express.json, ajv, express-rate-limit';
const checkBody = () => [require('express').json(), ajvCheck('body', smallBody.schema)];
const peerLimit = () => openLimiter({ limiter: 'express-rate-limit', byAddress: true });
const checkThenLimit = async () => [...checkBody(), ...(await peerLimit())];
const limitThenCheck = async () => [...(await peerLimit()), ...checkBody()];
const gateWithSchema = async () => [
  await openGate({ limit: LIMIT, per: '15m', schema: { body: smallBody.schema } }),
];

const comparisons = {
  'The one-line use': {
    contenders: limiters(WITH_BARE_MAP, { byAddress: true }),
    bounds: [
      { against: 'express-rate-limit', atMost: 0.5, aim: 0.35 },
      { against: 'rate-limiter-flexible', atMost: 1, aim: 0.7 },
    ],
  },

  'Three limits by key': {
    keys: 1000,
    contenders: limiters(WITH_BARE_MAP, { limits: 3 }),
    bounds: [{ against: 'hitlimit', atMost: 1.1, aim: 0.8 }],
  },

  'A small JSON body and a limit': {
    request: { method: 'POST', json: smallBody.json },
    contenders: { quotagate: { setUp: gateWithSchema }, [PEER_STACK]: { setUp: checkThenLimit } },
    bounds: [{ against: PEER_STACK, atMost: 0.65, aim: 0.5 }],
  },

  'The same, refused with 422': {
    request: { method: 'POST', json: { ...smallBody.json, title: 42 } },
    contenders: {
      quotagate: {
        setUp: gateWithSchema,
        status: 422,
        counter: { header: 'X-RateLimit-Remaining', step: 0 },
      },
      // Free, as quotagate's is, but with no usage headers.
      [PEER_STACK]: { setUp: checkThenLimit, status: 422, counter: null },
      // With usage headers, but charged.
      'express-rate-limit, express.json, ajv': { setUp: limitThenCheck, status: 422 },
    },
    bounds: [{ against: PEER_STACK, atMost: 1.09, aim: 0.9 }],
  },

  'A lone caller on Redis, one limit': {
    onRedis: true,
    contenders: limiters(LIBRARIES, { byAddress: true }),
    bounds: [{ against: 'express-rate-limit', atMost: 1.12, aim: 0.9 }],
  },

  'A lone caller on Redis, three limits': {
    onRedis: true,
    contenders: limiters(LIBRARIES, { limits: 3 }),
  },

  'A good login through a two-key lockout on Redis': {
    onRedis: true,
    request: { method: 'POST' },
    contenders: {
      quotagate: { setUp: lockout, counter: null },
      'rate-limiter-flexible': { setUp: consumeAndReward, counter: null },
    },
    bounds: [{ against: 'rate-limiter-flexible', atMost: 1.73, aim: 1.4 }],
  },
};

const run = (only) => compareInExpress(__filename, { only, timed: 1500 });

module.exports = { comparisons, run };
