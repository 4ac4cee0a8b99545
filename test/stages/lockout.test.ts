import express from 'express';
import fc from 'fast-check';
import { clientAddress, memoryStore, quotagate } from 'quotagate';
import { mapStore } from '../../docs/examples/map-store';
import {
  catchWarnings,
  clockAt,
  frameworks,
  rawRequest,
  send,
  serve,
  statuses,
  tally,
  until,
} from '../support/http';
import { unreliableStore } from '../support/unreliable-store';
import { connect, describeStores, patient } from '../support/shared';

const settings = {
  attempts: 5,
  within: '15m',
  lockFor: '15m',
  failed: (_req, res) => res.statusCode === 401,
};
const keys = { key: (req) => req.body.id, address: { key: clientAddress, attempts: 20 } };

/** A login whose secret is 'right'. While `holds`, it parks each attempt in `held`. */
async function login(framework, gateOptions = {}, lockoutOptions = {}) {
  const clock = clockAt('12:14:59');
  const gate = quotagate({
    limit: 1000,
    per: 'day',
    schema: { body: true },
    now: clock.now,
    ...gateOptions,
  });
  const lockout = gate.lockout('token', { ...settings, keys, ...lockoutOptions });
  const state = { reached: 0, holds: false, held: [] };
  const api = await serve(framework, gate, lockout, (req, res) => {
    const answer = () => send(res, req.body.secret === 'right' ? 200 : 401, {});
    state.reached++;
    if (state.holds) state.held.push(answer);
    else answer();
  });
  const attempt = (secret = 'wrong', id: any = 'k1') => api.post('/').send({ id, secret });

  /** Sends all at once, and lets the handlers answer only when every other has been refused. */
  async function race(count, secret?) {
    state.holds = true;
    let ended = 0;
    const responses = Array.from({ length: count }, () =>
      attempt(secret).then((response) => (ended++, response)),
    );
    await until(() => ended + state.held.length === count);
    state.holds = false;
    for (const answer of state.held.splice(0)) answer();
    return Promise.all(responses);
  }
  return { api, clock, lockout, state, attempt, race };
}

function locksExactly(start) {
  test('of 50 wrong secrets at once, 5 reach the handler', async () => {
    const { race, attempt } = await start();
    const responses = await race(50);
    expect(tally(responses.map(({ status }) => status))).toEqual({ 401: 5, 429: 45 });
    expect((await attempt().expect(429)).body.error).toBe('api_key_locked');
  });

  test('failures count across a window boundary, and the lock lasts from the last', async () => {
    const { attempt, clock } = await start();
    await statuses(4, () => attempt());
    clock.set('12:15:01');
    expect(await statuses(3, () => attempt())).toEqual([401, 429, 429]);
    clock.set('12:30:00.999');
    const { body, headers } = await attempt('right').expect(429);
    expect(body).toEqual({
      error: 'api_key_locked',
      message: expect.any(String),
      request_id: expect.any(String),
      details: { retry_after_sec: 1 },
    });
    expect(headers).not.toHaveProperty('retry-after');
    clock.advance(1);
    await attempt('right').expect(200);
    expect(await statuses(6, () => attempt())).toEqual([401, 401, 401, 401, 401, 429]);
  });

  test('status counts down to the lock, gives its end, and uses no attempt', async () => {
    const { attempt, lockout, clock } = await start();
    for (let attemptsLeft = 5; attemptsLeft > 0; attemptsLeft--) {
      expect(await lockout.status('key', 'k1')).toEqual({ attemptsLeft, lockedUntil: null });
      await attempt().expect(401);
    }
    const lockedUntil = '2027-01-01T12:29:59Z';
    expect(await lockout.status('key', 'k1')).toEqual({ attemptsLeft: 0, lockedUntil });
    expect((await lockout.status('key', 'k2')).attemptsLeft).toBe(5);
    expect((await lockout.status('address', '::ffff:127.0.0.1')).attemptsLeft).toBe(15);
    clock.set(lockedUntil);
    expect(await lockout.status('key', 'k1')).toEqual({ attemptsLeft: 5, lockedUntil: null });
  });

  test('unlock lifts one lock and forgets its failures', async () => {
    const { attempt, lockout } = await start();
    for (const id of ['k1', 'k2']) await statuses(5, () => attempt('wrong', id));
    await lockout.unlock('key', 'k1');
    await attempt('right', 'k2').expect(429);
    expect(await statuses(6, () => attempt())).toEqual([401, 401, 401, 401, 401, 429]);
  });
}

describeStores((kind, server) =>
  locksExactly(async () =>
    login(express, { ...patient(), store: (await connect(kind, server().port)).store }),
  ),
);
describe('on a custom store', () =>
  locksExactly(() => login(express, { name: 'api', store: mapStore() })));

describe.each(frameworks)('a lockout on %s', (_name, framework) => {
  locksExactly(() => login(framework));

  test('attempts still in flight count across a window boundary', async () => {
    const { attempt, clock, state } = await login(framework);
    state.holds = true;
    const slow = Array.from({ length: 5 }, () => attempt().then());
    await until(() => state.reached === 5);
    clock.set('12:15:01');
    await attempt().expect(429);
    for (const answer of state.held) answer();
    await Promise.all(slow);
  });

  test('honest parallel logins are only asked to wait, and start no lock', async () => {
    const { race, attempt } = await login(framework);
    const refused = (await race(12, 'right')).filter(({ status }) => status !== 200);
    expect(refused.map(({ body, headers }) => [body.error, headers['retry-after']])).toEqual(
      Array(7).fill(['rate_limited', '1']),
    );
    expect(await statuses(7, () => attempt('right'))).toEqual(Array(7).fill(200));
  });

  test('hanging up does not return an attempt', async () => {
    const { api, attempt, state } = await login(framework);
    state.holds = true;
    for (let i = 1; i <= 5; i++) {
      const raw = await rawRequest(api, 'POST /', {
        'Content-Type': 'application/json',
        'Content-Length': 11,
      });
      raw.socket.write('{"id":"k1"}');
      await until(() => state.reached === i);
      raw.socket.destroy();
    }
    await until(async () => (await attempt('right')).body.error === 'api_key_locked');
    expect(state.reached).toBe(5);
  });

  test("a success clears neither its key's failures nor the address's", async () => {
    const { attempt, lockout } = await login(framework);
    expect(await statuses(7, (i) => attempt(i === 4 ? 'right' : 'wrong'))).toEqual([
      401, 401, 401, 401, 200, 401, 429,
    ]);
    await statuses(14, (i) => attempt('wrong', `other-${i}`).expect(401));
    await attempt('right', 'own').expect(200);
    await attempt('wrong', 'last').expect(401);
    await attempt('right', 'own').expect(429);
    await lockout.unlock('address', '::ffff:127.0.0.1');
    await attempt('right', 'own').expect(200);
  });

  test("a failed login counts in the gate, and the lockout's refusal does not", async () => {
    const { attempt } = await login(framework, {}, { code: 'account_locked' });
    await statuses(5, () => attempt());
    expect((await attempt().expect('X-Quota-Used', '5')).body.error).toBe('account_locked');
  });

  test.each([null, '', ['k1'], { a: 1 }, true])(
    'a key of %p never reaches the handler',
    async (id) => {
      const { attempt, state } = await login(framework);
      expect((await attempt('right', id).expect(400)).body.fault).toBe('QUOTAGATE_NO_KEY');
      expect(state.reached).toBe(0);
    },
  );

  test('a request with no body never reaches the handler', async () => {
    const { api, state } = await login(framework, { schema: undefined });
    expect((await api.post('/').expect(400)).body.fault).toBe('QUOTAGATE_NO_KEY');
    expect(state.reached).toBe(0);
  });

  test('strange keys are locked apart', async () => {
    const { attempt } = await login(framework, {}, { attempts: 1 });
    const ids = ['1:k', 'k', '{k}\0', '😀', 7, `${'k'.repeat(10_000)}1`, `${'k'.repeat(10_000)}2`];
    expect(await statuses(ids.length, (i) => attempt('wrong', ids[i]))).toEqual(ids.map(() => 401));
    expect(await statuses(ids.length, (i) => attempt('right', ids[i]))).toEqual(ids.map(() => 429));
  });

  test('a `failed` that throws counts as a failure', async () => {
    catchWarnings();
    const { attempt } = await login(framework, {}, { attempts: 1, failed: () => JSON.parse('{') });
    expect(await statuses(2, () => attempt('right'))).toEqual([200, 429]);
  });
});

test('status leaves out an attempt that has not been answered', async () => {
  const { attempt, lockout, state } = await login(express);
  state.holds = true;
  const answered = attempt().then();
  await until(() => state.held.length === 1);
  expect((await lockout.status('key', 'k1')).attemptsLeft).toBe(5);
  state.held[0]();
  await answered;
  expect((await lockout.status('key', 'k1')).attemptsLeft).toBe(4);
});

test.each(['status', 'unlock'])('%s rejects an unknown name, or no key', async (call) => {
  const { lockout } = await login(express);
  await expect(lockout[call]('token', 'k1')).rejects.toThrow(/one of 'key', 'address'/);
  await expect(lockout[call]('key', undefined)).rejects.toThrow(/a string or a number/);
});

test('a full store gives no free guesses', async () => {
  catchWarnings();
  const { attempt } = await login(
    express,
    { store: memoryStore({ maxKeys: 1 }) },
    { keys: { key: keys.key } },
  );
  await attempt('wrong', 'filler');
  expect(await statuses(6, () => attempt())).toEqual([401, 401, 401, 401, 401, 429]);
});

test('a good login makes two store calls in a row, also after a failure', async () => {
  // Counting its replies, as PostgreSQL's store does, does not make a store charge in turn.
  const store = Object.assign(unreliableStore(), { replyCount: 0 });
  const gateOptions = { name: 'api', store, skip: () => true };
  const { attempt } = await login(express, gateOptions, {
    keys: { ...keys, key: (req) => req.headers.host },
  });
  await attempt();
  const calls = ['charge', 'read', 'refund'].map((method) => jest.spyOn(store, method));
  await attempt('right').expect(200);
  expect(calls.map(({ mock }) => mock.calls.length)).toEqual([1, 0, 1]);
});

test('a lock that a faster clock started in the next window holds', async () => {
  const shared = { name: 'api', store: memoryStore() };
  const [fast, slow] = [await login(express, shared), await login(express, shared)];
  fast.clock.set('12:30:20');
  slow.clock.set('12:29:30');
  await statuses(5, () => fast.attempt());
  expect((await slow.attempt('right').expect(429)).body.error).toBe('api_key_locked');
});

describe('when the store fails', () => {
  async function start(more = {}) {
    catchWarnings();
    const store = Object.assign(unreliableStore(), more);
    return { store, ...(await login(express, { name: 'api', store })) };
  }

  test('status rejects, since it cannot know of a lock', async () => {
    const { store, lockout } = await start();
    store.mode = 'unreachable';
    await expect(lockout.status('key', 'k1')).rejects.toHaveProperty(
      'code',
      'QUOTAGATE_STORE_DOWN',
    );
  });

  test('failures that were under way are kept, and tries that got 503 are not', async () => {
    const { store, attempt, state } = await start();
    state.holds = true;
    const underWay = Array.from({ length: 4 }, () => attempt().then());
    await until(() => state.reached === 4);
    state.holds = false;
    store.mode = 'unreachable';
    for (const answer of state.held) answer();
    await Promise.all(underWay);
    expect(await statuses(6, () => attempt('right'))).toEqual(Array(6).fill(503));
    store.mend();
    await until(async () => (await attempt('right')).status === 200);
    expect(await statuses(2, () => attempt())).toEqual([401, 429]);
  });

  test('an error about one key leaves no attempt reserved for another', async () => {
    const { store, attempt } = await start({ partitionOf: ({ key }) => key.length });
    const { charge } = store;
    const broken = Object.assign(new Error('overflow'), { rejected: 'counter' });
    store.charge = (counters, nowMs) =>
      counters[0].key === 'broken' ? Promise.reject(broken) : charge(counters, nowMs);
    expect(tally(await statuses(21, () => attempt('right', 'broken')))).toEqual({ 500: 21 });
    await attempt('right').expect(200);
  });
});

describe.each(frameworks)('a ban after a burst, on %s', (_name, framework) => {
  async function start(limit) {
    const clock = clockAt();
    const gate = quotagate({ limit, per: 'minute', now: clock.now });
    const ban = gate.lockout('ban', {
      attempts: 20,
      within: 'minute',
      lockFor: 'hour',
      code: 'address_banned',
      failed: (_req, res) => res.statusCode === 429,
      keys: { address: clientAddress },
      reserve: false,
      whenStoreFails: 'local',
    });
    const held = [];
    const api = await serve(framework, ban, gate, (req, _res, next) =>
      req.url === '/slow' ? held.push(next) : next(),
    );
    return { api, clock, held };
  }

  test('starts at the 20th refusal, and lasts an hour whatever is sent', async () => {
    const { api, clock } = await start(2);
    const errors = [];
    for (let i = 0; i < 25; i++) errors.push((await api.get('/')).body.error ?? 'none');
    expect(tally(errors)).toEqual({ none: 2, rate_limited: 20, address_banned: 3 });
    clock.advance(3_599_000);
    expect(tally(await statuses(25, () => api.get('/')))).toEqual({ 429: 25 });
    clock.advance(1000);
    await api.get('/').expect(200);
  });

  test('minds neither parallel requests nor hang-ups', async () => {
    const { api, held } = await start(100);
    const raws = await Promise.all(Array.from({ length: 30 }, () => rawRequest(api, 'GET /slow')));
    await until(() => held.length === 30);
    for (const { socket } of raws) socket.destroy();
    await until(
      () =>
        new Promise((resolve) =>
          api.server.getConnections((_error, count) => resolve(count === 0)),
        ),
    );
    await api.get('/').expect(200);
  });
});

test('any run of tries and waits agrees with a list of failures', async () => {
  const step = fc.record({
    afterSec: fc.oneof(fc.nat(20), fc.nat(200)),
    isRight: fc.nat(3).map((n) => n === 0),
  });
  const property = fc.asyncProperty(
    fc.constantFrom(30, 120, 600),
    fc.array(step, { minLength: 25, maxLength: 30 }),
    async (lockSec, steps) => {
      const { attempt, clock, lockout } = await login(
        express,
        {},
        { attempts: 3, within: '2m', lockFor: `${lockSec}s`, keys: { key: keys.key } },
      );
      const failures = [];
      let lockedUntil = 0;
      for (const { afterSec, isRight } of steps) {
        clock.advance(afterSec * 1000);
        const before = await lockout.status('key', 'k1');
        const { status, body } = await attempt(isRight ? 'right' : 'wrong');
        const waitSec = (lockedUntil - clock.ms) / 1000;
        expect([status, body.details?.retry_after_sec]).toEqual(
          waitSec > 0 ? [429, waitSec] : [isRight ? 200 : 401, undefined],
        );
        expect(Date.parse(before.lockedUntil)).toBe(waitSec > 0 ? lockedUntil : NaN);
        if (status !== 401) continue;
        failures.push(clock.ms);
        if (failures.filter((ms) => clock.ms - ms < 120_000).length >= 3) {
          lockedUntil = clock.ms + lockSec * 1000;
        }
        expect(before.attemptsLeft === 1).toBe(lockedUntil > clock.ms);
      }
    },
  );
  await fc.assert(property, { seed: 5, numRuns: 20 });
});

test.each([
  [{ failed: undefined }, /failed must be a function/],
  [{ keys: {} }, /keys must be/],
  [{ attempts: 0 }, /attempts/],
  [{ whenStoreFails: 'allow' }, /whenStoreFails must be one of 'deny', 'local'/],
  [{ reserve: 'no' }, /reserve must be/],
  [{ within: 'month' }, /within must be/],
  [{ keys: { key: { atempts: 1 } } }, /'atempts'/],
])('%p throws at set-up', (options, fix) => {
  expect(() =>
    quotagate({ limit: 1, per: 'day' }).lockout('token', { ...settings, keys, ...options }),
  ).toThrow(fix);
});
