// Each contender is a stack of middleware that limits by the X-Key header, and a way to see what
// it has counted. The limits are too high to refuse anything.
const LIMIT = 1e9;
const WINDOWS_SEC = [900, 3600, 86_400];

const keyOf = (req) => req.headers['x-key'];

/** The real clock, moved to the start of a day so that no window ends during a run. */
function clockFromMidnight() {
  const offsetMs = Date.now() % 86_400_000;
  return () => Date.now() - offsetMs;
}

/** The headers that quotagate sends, for the contenders that have none of their own. */
function setHeaders(res, used, resetsMs) {
  res.setHeader('X-RateLimit-Limit', `${LIMIT}`);
  res.setHeader('X-RateLimit-Remaining', `${LIMIT - used[0]}`);
  res.setHeader('X-RateLimit-Reset', `${Math.ceil(resetsMs[0] / 1000)}`);
  res.setHeader('X-RateLimit-Bucket', 'default');
  if (used.length < 3) return;
  res.setHeader('X-Quota-Limit', `${LIMIT}`);
  res.setHeader('X-Quota-Used', `${used[2]}`);
  res.setHeader('X-Quota-Reset', dateText(Math.round(resetsMs[2] / 60_000)));
}

const dateTexts = new Map();
function dateText(minute) {
  if (!dateTexts.has(minute)) dateTexts.set(minute, new Date(minute * 60_000).toISOString());
  return dateTexts.get(minute);
}

const contenders = {
  empty: () => ({ stack: [] }),

  quotagate(windowsSec, redis, options) {
    const { quotagate, usageOf } = require('quotagate');
    const limits = windowsSec.map((sec, i) => [
      `l${i}`,
      { limit: LIMIT, per: `${sec}s`, key: keyOf },
    ]);
    const gate = quotagate({
      limits: Object.fromEntries(limits),
      now: clockFromMidnight(),
      ...(redis && {
        name: `q${process.pid}`,
        store: require('quotagate/redis').redisStore(redis),
      }),
      ...options,
    });
    gate.on('storeDown', () => process.exit(1)); // It would go on to measure something else.
    return { stack: [gate], usedBy: (req) => Object.values(usageOf(req)).map(({ used }) => used) };
  },

  'express-rate-limit'(windowsSec, redis) {
    const { rateLimit } = require('express-rate-limit');
    const { RedisStore } = require('rate-limit-redis');
    const sendCommand = (...args) => redis.call(...args);
    const stack = windowsSec.map((sec, i) =>
      rateLimit({
        windowMs: sec * 1000,
        limit: LIMIT,
        keyGenerator: keyOf,
        requestPropertyName: `l${i}`,
        ...(redis && { store: new RedisStore({ sendCommand, prefix: `e${process.pid}:${i}:` }) }),
      }),
    );
    return { stack, usedBy: (req) => windowsSec.map((_, i) => req[`l${i}`].used) };
  },

  'rate-limiter-flexible'(windowsSec, redis) {
    const { RateLimiterMemory, RateLimiterRedis } = require('rate-limiter-flexible');
    const limiters = windowsSec.map((duration, i) =>
      redis
        ? new RateLimiterRedis({
            points: LIMIT,
            duration,
            storeClient: redis,
            keyPrefix: `f${process.pid}:${i}`,
          })
        : new RateLimiterMemory({ points: LIMIT, duration }),
    );
    function limit(req, res, next) {
      const key = keyOf(req);
      const done = (results) => {
        const nowMs = Date.now();
        req.used = results.map((result) => result.consumedPoints);
        setHeaders(
          res,
          req.used,
          results.map((result) => nowMs + result.msBeforeNext),
        );
        next();
      };
      if (limiters.length === 1) limiters[0].consume(key).then((result) => done([result]), next);
      else Promise.all(limiters.map((limiter) => limiter.consume(key))).then(done, next);
    }
    return { stack: [limit], usedBy: (req) => req.used };
  },

  /** The floor: it counts and sets headers, and never expires or refuses. */
  'a bare Map'(windowsSec) {
    const maps = windowsSec.map(() => new Map());
    const resetsMs = windowsSec.map((sec) => Date.now() + sec * 1000);
    function limit(req, res, next) {
      const key = keyOf(req);
      req.used = maps.map((map) => {
        const used = (map.get(key) ?? 0) + 1;
        map.set(key, used);
        return used;
      });
      setHeaders(res, req.used, resetsMs);
      next();
    }
    return { stack: [limit], usedBy: (req) => req.used };
  },
};

async function openContender({ contender, limits = 1, redisPort }, options) {
  let redis;
  if (redisPort) {
    redis = new (require('ioredis').Redis)(redisPort, '127.0.0.1');
    await redis.ping();
  }
  return contenders[contender](WINDOWS_SEC.slice(0, limits), redis, options);
}

module.exports = { openContender };
