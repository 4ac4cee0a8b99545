import {
  limitBody,
  limitUrl,
  memoryStore,
  meter,
  quotagate,
  quotaHeaders,
  selectBucket,
  uncounted,
  validate,
} from 'quotagate';
import { mapStore } from '../../docs/examples/map-store';
import { catchWarnings } from '../support/http';

const one = { limit: 1, per: 'minute' };
const plans = { plans: ['free', 'pro'], plan: () => 'free' };

test.each([
  [undefined, /options must be an object/],
  [{}, /a limit is required/],
  [{ ...one, windowMs: 5 }, /unknown name 'windowMs'.*'per'/],
  [{ limit: 1 }, /per must be .*'15m'/],
  [{ ...one, per: 'fortnight' }, /per must be .*'month'/],
  [{ ...one, per: '0s' }, /per must be/],
  [{ ...one, per: 0.5 }, /per must be/],
  [{ ...one, limit: '10' }, /limit must be a whole number/],
  [{ ...one, limit: -1 }, /limit must be a whole number/],
  [{ ...one, key: 'id' }, /key must be a function/],
  [{ ...one, anonymous: true }, /anonymous must be one of 'address'/],
  [{ ...one, algorithm: 'leaky' }, /'token-bucket'/],
  [{ ...one, burst: 2 }, /has a burst.*'token-bucket'/],
  [{ ...one, per: 'month', algorithm: 'token-bucket' }, /'30d'/],
  [{ ...one, per: 'year', algorithm: 'token-bucket' }, /'365d'/],
  [{ key: 'id', limits: { a: { ...one, key: () => 1 } } }, /: key must be a function/],
  [{ key: () => 1, limits: { a: 5 } }, /limit 'a' must be an object/],
  [{ anonymous: 'address', limits: { a: one } }, /'anonymous' cannot stand beside limits/],
  [{ ...one, limits: { a: one } }, /cannot stand beside limits/],
  [{ limits: {} }, /limits must be/],
  [{ limits: { a: { ...one, kye: 1 } } }, /unknown name 'kye' in limit 'a'/],
  [{ limits: { 'a\r\nb': one } }, /printable ASCII/],
  [{ ...one, limit: { free: 1 } }, /add plans/],
  [{ ...one, ...plans, limit: { free: 1 } }, /for plan 'pro'/],
  [{ ...one, ...plans, limit: { free: 1, pro: 2, por: 3 } }, /unknown name 'por'/],
  [{ ...one, plans: ['free'] }, /go together/],
  [{ ...one, buckets: { a: ['defualt'] } }, /one of 'default'/],
  [{ ...one, buckets: { a: ['default', 'default'] } }, /different limits/],
  [{ ...one, buckets: { a: ['default'], b: ['default'] } }, /set bucket/],
  [{ ...one, bucket: 'user' }, /bucket must be one of 'default'/],
  [{ ...one, cost: 1.5 }, /cost must be a whole number/],
  [{ ...one, cost: { dayly: 2 } }, /unknown name 'dayly'/],
  [{ ...one, skip: 'yes' }, /skip must be/],
  [{ ...one, maxBody: 'lots' }, /maxBody must be .*'64kb'/],
  [{ ...one, maxBody: NaN }, /maxBody must be/],
  [{ ...one, maxBody: 1, maxUpload: 1 }, /not both/],
  [{ ...one, maxUpload: 1, schema: { body: {} } }, /a body schema needs/],
  [{ ...one, schema: { type: 'object' } }, /unknown name 'type' in schema.*'body'/],
  [{ ...one, schema: { body: { maxLenght: 1 } } }, /unknown keyword: "maxLenght"/],
  [{ ...one, schema: { body: { type: 'text' } } }, /schema.body cannot be used/],
  [{ ...one, schema: { body: { $ref: '#/$defs/gone' } } }, /points to nothing/],
  [{ ...one, schema: { body: { $async: true } } }, /\$async/],
  [{ ...one, routes: { 'FETCH /a': {} } }, /'METHOD \/path'/],
  [{ ...one, routes: { '/a/*': {} } }, /Express 5's syntax/],
  [{ ...one, routes: { '/a': { maxbody: 1 } } }, /unknown name 'maxbody' in route '\/a'/],
  [{ ...one, headers: ['ietf'] }, /'ietf-10'/],
  [{ ...one, store: mapStore() }, /have a name/],
  [{ ...one, store: mapStore(), name: 'a', algorithm: 'sliding' }, /store lacks 'sliding'/],
  [{ ...one, store: {} }, /store has no charge method/],
  [{ ...one, whenStoreFails: 'open' }, /'local'/],
  [{ ...one, storeTimeoutMs: 0 }, /storeTimeoutMs/],
  [{ ...one, now: () => new Date() }, /epoch milliseconds/],
  [{ ...one, message: 'Slow down' }, /message must be a function/],
  [{ ...one, ipv6Subnet: 129 }, /ipv6Subnet/],
])('%p throws at set-up', (options, fix) => {
  expect(() => quotagate(options)).toThrow(fix);
});

test.each([
  [() => quotagate(one).route({ bucket: 'x' }), /gate.route\(\): bucket/],
  [() => quotagate(one).ceiling(one), /name must be/],
  [() => quotagate(one).ceiling({ ...one, name: 'default' }), /already has/],
  [() => quotagate(one).on('refuse', () => {}), /'refused'/],
  [() => memoryStore({ maxKeys: 0 }), /maxKeys/],
  [() => limitUrl('long'), /maxUrl/],
  [() => limitBody({}), /needs maxBody/],
  [() => validate({ bdy: {} }), /'bdy'/],
  [() => selectBucket(), /bucket must be/],
  [() => meter({ ...one, maxBody: 1 }), /'maxBody'/],
  [() => quotaHeaders({ header: false }), /'header'/],
  [() => uncounted(), /a middleware/],
])('%s throws', (make, fix) => {
  expect(make).toThrow(fix);
});

describe('an unknown name', () => {
  const fixFor = (make) => {
    try {
      make();
    } catch (error) {
      return error.message.split('; ')[1];
    }
  };

  test.each([
    ['windowMs', "use 'per'"],
    ['duration', "use 'per'"],
    ['max', "use 'limit'"],
    ['points', "use 'limit'"],
    ['keyGenerator', "use 'key'"],
    ['limt', "did you mean 'limit'?"],
    ['pre', "did you mean 'per'?"],
    ['keys', "did you mean 'key'?"],
    ['timezone', "did you mean 'timeZone'?"],
    ['time_zone', "did you mean 'timeZone'?"],
    ['algorythem', "did you mean 'algorithm'?"],
  ])('%s is answered with: %s', (name, fix) => {
    expect(fixFor(() => quotagate({ [name]: 1 } as any))).toBe(fix);
    expect(fixFor(() => quotagate({ limits: { a: { [name]: 1 } } } as any))).toBe(fix);
    expect(fixFor(() => meter({ [name]: 1 } as any))).toBe(fix);
  });

  test.each([
    ['points', "use 'attempts'"],
    ['duration', "use 'within'"],
    ['blockDuration', "use 'lockFor'"],
  ])('%s in a lockout is answered with: %s', (name, fix) => {
    expect(fixFor(() => quotagate(one).lockout('login', { [name]: 1 } as any))).toBe(fix);
  });

  test.each(['colour', 'constructor', '', 'x'.repeat(100_000)])(
    'like no other gets no guess (%#)',
    (name) => {
      expect(fixFor(() => quotagate({ ...one, [name]: 1 }))).toMatch(/docs\/reference\.md$/);
      expect(fixFor(() => quotagate(one).route({ [name]: 1 }))).toMatch(/^use one of 'bucket'/);
    },
  );
});

describe('a length given as a number', () => {
  const lockout = {
    attempts: 3,
    within: '1m',
    lockFor: '1m',
    failed: () => true,
    keys: { id: () => 'a' },
  };
  const stored = () => ({ name: 'api', store: memoryStore() });
  const uses = Object.entries({
    per: (per) => quotagate({ limit: 1, per }),
    keep: (keep) => quotagate({ ...stored(), limit: 1, per: 'day', keep }),
    lease: (lease) => quotagate({ concurrent: 1, lease }),
    within: (within) => quotagate(one).lockout('login', { ...lockout, within }),
    lockFor: (lockFor) => quotagate(one).lockout('login', { ...lockout, lockFor }),
    async for(length) {
      const gate = quotagate({ ...one, ...stored(), key: () => 'a', overrides: true });
      await gate.override('default', 'a', { limit: 5, for: length }).finally(() => gate.close());
    },
  });

  test.each(uses)('%s takes only whole seconds, and offers both units', async (option, use) => {
    for (const length of [60, 400, 3600, 86_400]) {
      await expect(async () => use(length)).rejects.toThrow(
        new RegExp(`${option} is ${length}, .*'${length}s'.*'${length}ms'`),
      );
    }
    await use(60_000);
    await use('3600ms');
  });

  test("a month with keep: '12m' is warned of, and one with '400d' is not", () => {
    const warnings = catchWarnings();
    for (const keep of ['12m', '400d'] as const) {
      quotagate({ ...stored(), limit: 1, per: 'month', keep });
    }
    expect(warnings).toEqual([expect.stringContaining("'m' means minutes")]);
  });

  test('maxWait takes any milliseconds', () => {
    expect(quotagate({ ...one, maxWait: 250 }).describe().defaults.maxWaitMs).toBe(250);
  });
});

test.each([
  [100, 100],
  ['100b', 100],
  ['1kb', 1024],
  ['1KiB', 1024],
  ['1.5 MB', 1_572_864],
  ['1gb', 2 ** 30],
])('the size %p is %d bytes', (maxBody, bytes) => {
  expect(quotagate({ ...one, maxBody }).describe().defaults.maxBodyBytes).toBe(bytes);
});
