import express from 'express';
import express4 from 'express4';
import { memoryStore, quotagate } from 'quotagate';
import { mapStore } from '../../docs/examples/map-store';
import { byKey, clockAt, frameworks } from '../support/http';
import { callerOf, start } from './operated-api';

const ADD = { key: 'ann', limit: 'tokens', do: 'add' };
const FIELDS = { amount: '10', ends: 'never' };

describe.each(frameworks)('on %s', (_name, framework) => {
  test.each([
    ['no parser', () => []],
    ['a form parser', () => [express.urlencoded()]],
    ["Express 4's form parser", () => [express4.urlencoded({ extended: true })]],
    ["Express 4's JSON parser", () => [express4.json()]],
    ['a parser of bytes', () => [express.raw({ type: '*/*' })]],
    ['a parser of text', () => [express.text({ type: '*/*' })]],
    ['a gate that caps bodies', () => [quotagate({ limit: 9, per: 'day', maxBody: '1kb' })]],
  ])('a form works after %s', async (_parser, before) => {
    const { post, gate } = await start({ framework, before: before() });
    await post(ADD, { ...FIELDS, note: 'é & ü' }).expect(303);
    expect(await gate.overrides()).toEqual([
      { limit: 'tokens', key: 'ann', override: { add: 10, note: 'é & ü' } },
    ]);
  });

  test.each(['/', '/a/b.c', '/admin/'])('mounted at %s, all links stay there', async (mount) => {
    const { get, post } = await start({ framework, mount });
    const { text } = await get(ADD).expect(200);
    expect(new Set(text.match(/(?<=(href|action)=")./g))).toEqual(new Set('?'));
    await post(ADD, FIELDS).expect('Location', /^\?key=ann&limit=tokens&done=add&/);
  });
});

test.each([
  [403, { 'Sec-Fetch-Site': 'cross-site' }],
  [403, { 'Sec-Fetch-Site': 'same-site', Host: 'a.test', Origin: 'http://a.test' }],
  [403, { Host: 'a.test', Origin: 'http://b.test' }],
  [403, { Host: 'a.test', Origin: 'http://a.test:8080' }],
  [403, { Origin: 'null' }],
  [403, { Origin: 'file:///', 'X-Forwarded-Host': 'a.test' }],
  [403, {}],
  [403, { 'Sec-Fetch-Site': 'same-origin', Cookie: 'role=read' }],
  [303, { Host: 'a.test:8080', Origin: 'http://a.test:8080' }],
  [303, { Origin: 'http://a.test', 'X-Forwarded-Host': 'a.test' }],
  [303, { Origin: 'http://a.test', 'X-Forwarded-Host': 'a.test, inner.test' }],
])('a post gets %i with %j', async (status, headers) => {
  const { post, gate } = await start();
  await post(ADD, FIELDS, headers).expect(status);
  expect(await gate.overrides()).toHaveLength(status === 303 ? 1 : 0);
});

test('a link changes nothing', async () => {
  const { get, spend, usage, gate } = await start();
  await spend('ann', 5);
  await get({ ...ADD, ...FIELDS }).expect(200);
  await get({ ...ADD, do: 'reset' }).expect(200);
  expect([(await usage('ann')).tokens.used, await gate.overrides()]).toEqual([5, []]);
});

test.each(['10000', '10,000', ' 10 000 ', '10_000'])('%j is ten thousand', async (amount) => {
  const { post, usage } = await start();
  await post(ADD, { ...FIELDS, amount }).expect(303);
  expect((await usage('ann')).tokens.limit).toBe(11_000);
});

test.each([
  ...['', '0', '-5', '1.5', '1,5', '1e3', 'ten', '9'.repeat(20)].map((it) => ['amount', it]),
  ...['', 'soon', '2027-03-01T00:00:00Z'].map((it) => ['ends', it]),
  ['note', 'n'.repeat(201)],
])('%s %j gets a message beside the field, and changes nothing', async (name, value) => {
  const { post, gate } = await start();
  const { text } = await post(ADD, { ...FIELDS, [name]: value }).expect(400);
  expect(text.match(/id="\w+-error"/g)).toEqual([`id="${name}-error"`]);
  expect(await gate.overrides()).toEqual([]);
});

test('a post that is too large, or names no limit, key or action, changes nothing', async () => {
  const { post, gate } = await start();
  await post(ADD, { ...FIELDS, more: 'x'.repeat(20_000) }).expect(413);
  for (const wrong of [{ limit: 'other' }, { key: '' }, { do: 'constructor' }]) {
    await post({ ...ADD, ...wrong }, FIELDS).expect(404);
  }
  expect(await gate.overrides()).toEqual([]);
});

test('a full table of overrides is explained in the form', async () => {
  const { post, gate } = await start();
  const full = Object.assign(new Error('too many'), { code: 'QUOTAGATE_TOO_MANY_OVERRIDES' });
  jest.spyOn(gate, 'override').mockRejectedValue(full);
  await post(ADD, FIELDS).expect(400, /role="alert">too many/);
});

test('without overrides, only the forms that change usage are offered', async () => {
  const { get, post, read } = await start({ overrides: undefined });
  expect(new Set((await get(ADD)).text.match(/(?<=do=)\w+/g))).toEqual(
    new Set(['adjust', 'reset']),
  );
  expect(await read({ page: 'overrides' })).toContain('Set overrides: true');
  await post(ADD, FIELDS).expect(400, /Overrides are off/);
});

const RESET = { ...ADD, do: 'reset' };
const CORRECT = { ...ADD, do: 'adjust' };
const BLOCK = { ...ADD, do: 'block' };
const SET = { ...ADD, do: 'limit' };

describe.each([
  ['with caller', callerOf],
  ['without caller', undefined],
])('%s', (_name, caller) => {
  /** Two processes, and the events of both. */
  async function startTwo(more = {}) {
    const store = memoryStore();
    const one = await start({ store, caller, ...more });
    const other = await start({ store, caller, clock: one.clock, ...more });
    const events = [];
    for (const { gate } of [one, other]) {
      for (const name of ['override', 'adjusted']) gate.on(name, (event) => events.push(event));
    }
    return { ...one, other, events };
  }

  test.each([
    [ADD, { amount: '10' }],
    [SET, { amount: '10' }],
    [BLOCK, {}],
    [{ ...ADD, do: 'lift', part: 'limit' }, {}],
    [CORRECT, { amount: '10', way: 'less' }],
    [CORRECT, { amount: '10', way: 'more' }],
    [RESET, {}],
    [{ ...RESET, limit: 'rate' }, {}],
  ])('%j is carried out once, however often and wherever it is sent', async (query, typed) => {
    const { form, send, other, events, spend, call, gate } = await startTwo();
    await Promise.all([spend('ann', 500), call('ann')]);
    await gate.override('tokens', 'ann', { limit: 2000 });
    events.length = 0;
    const opened = await form(query);
    const answers = await Promise.all([send(opened, typed), other.send(opened, typed)]);
    answers.push(await other.send(opened, typed));
    await call('ann');
    answers.push(await send(opened, typed));
    expect(answers.filter((it) => it.includes('carried out already'))).toHaveLength(3);
    for (const answer of answers) expect(answer).toMatch(/(tokens|rate) for ann.*Now:/);
    expect(events).toHaveLength(1);
  });

  test('a Block that is sent again does not undo a later Lift', async () => {
    const { form, send, gate } = await startTwo();
    const opened = await form(BLOCK);
    expect(await send(opened)).toMatch(
      /Set a block on tokens for ann. Now: .*Blocked until 11 Mar/,
    );
    await gate.override('tokens', 'ann', null);
    expect(await send(opened)).toMatch(/carried out already.*Now: .*No override/);
    expect(await gate.overrides()).toEqual([]);
  });

  test("someone else's change is shown, and not lost", async () => {
    const { form, send, other, gate } = await startTwo();
    const opened = await form(SET);
    await other.submit(SET, { amount: '7000', note: 'contract' });
    expect(await send(opened, { amount: '50' })).toMatch(
      /Limit 7,000 .* contract .*Nothing was changed, because the override has changed/,
    );
    expect(await gate.overrides()).toMatchObject([{ override: { limit: 7000 } }]);
  });

  test('of two forms that are sent at once, to two processes, one is carried out', async () => {
    const { form, send, other, events } = await startTwo();
    const [first, second] = [await form(ADD), await other.form(ADD)];
    const answers = [send(first, { amount: '1' }), other.send(second, { amount: '2' })];
    expect((await Promise.all(answers)).join().match(/Nothing was changed/g)).toHaveLength(1);
    expect(events).toHaveLength(1);
  });

  test('a form holds the amount, end and note in force, and leaves the other parts', async () => {
    const { form, submit, gate, clock } = await startTwo();
    await gate.override('tokens', 'ann', { limit: 5000, for: '2d', note: 'trial' });
    await gate.override('tokens', 'ann', { add: 7 });
    clock.advance(3_600_000);
    expect((await form(SET)).fields.amount).toBe('5,000');
    expect(await submit(SET, { amount: '6000' })).toContain('Now: 0 used of a limit of 6,007.');
    expect((await gate.overrides()).map((it) => it.override)).toEqual(
      expect.arrayContaining([
        { limit: 6000, until: '2027-03-12T12:00:00Z', note: 'trial' },
        { add: 7 },
      ]),
    );
    await gate.override('tokens', 'ann', { limit: Infinity });
    expect(await submit(SET, { note: 'staff' })).toContain('Now: 0 used with no limit.');
  });

  test('adding twice adds both, and the answer has the resulting limit', async () => {
    const { submit, read, usage, spend } = await startTwo();
    await spend('ann', 1);
    await submit(ADD, { amount: '10,000' });
    expect(await read(ADD)).toMatch(/on top of the 10,000 added before.*It can change the bill/);
    expect(await submit(ADD, { amount: '10,000' })).toContain(
      'Added to tokens for ann. Now: 1 used of a limit of 21,000. 20,000 more until 1 Apr 2027.',
    );
    expect((await usage('ann')).tokens.limit).toBe(21_000);
  });

  test('Reset takes off the usage that it showed, and no more', async () => {
    const { form, send, spend } = await startTwo();
    await spend('ann', 500);
    const opened = await form(RESET);
    await spend('ann', 30);
    expect(await send(opened)).toContain('Reset the usage of tokens for ann. Now: 30 used');
  });

  test.each([
    ['another reset', ({ other }) => other.submit(RESET)],
    ['a new period', ({ clock, spend }) => (clock.advance(120_000), spend('ann', 900))],
  ])('a stale Reset changes nothing after %s', async (_what, meanwhile) => {
    const operated = await startTwo();
    const { form, send, spend, usage, clock } = operated;
    clock.set('2027-03-31T23:59:00Z');
    await spend('ann', 500);
    const opened = await form(RESET);
    await meanwhile(operated);
    await spend('ann', 5);
    const before = await usage('ann');
    expect(await send(opened)).toContain('Nothing was changed, because the usage or its period');
    expect(await usage('ann')).toEqual(before);
  });

  test.each([
    [RESET, {}],
    [CORRECT, { amount: '100', way: 'less' }],
    [CORRECT, { amount: '100', way: 'more' }],
  ])('of two forms for the same usage, %j %j, only one is carried out', async (query, typed) => {
    const { form, send, other, spend, events } = await startTwo();
    await spend('ann', 500);
    const [first, second, stale] = [await form(query), await other.form(query), await form(query)];
    const answers = await Promise.all([send(first, typed), other.send(second, typed)]);
    expect(answers.join().match(/Nothing was changed/g)).toHaveLength(1);
    await spend('ann', 600);
    expect(await send(stale, typed)).toContain(
      'Nothing was changed, because the usage has changed',
    );
    expect(events).toHaveLength(1);
    await send(await form(query), typed);
    expect(events).toHaveLength(2);
  });

  test('a day and a month that began together are named and corrected apart', async () => {
    const [store, clock] = [memoryStore(), clockAt('2027-03-01T10:00:00Z')];
    const startPer = (per) => {
      const limits = { tokens: { limit: 1000, per, keep: '400d', key: byKey } };
      return start({ store, clock, caller, limits, buckets: { api: ['tokens'], job: ['tokens'] } });
    };
    await (await startPer('day')).spend('ann', 70);
    const { spend, submit, gate } = await startPer('month');
    await spend('ann', 500);
    clock.set('2027-03-05T00:00:00Z');
    const day = { ...CORRECT, start: '2027-03-01T00:00:00Z', reset: '2027-03-02T00:00:00Z' };
    expect(await submit(day, { amount: '20' })).toContain('Now: 50 used in the period 1 Mar 2027');
    await submit(day, { amount: '5', way: 'more' });
    await submit({ ...day, reset: '2027-04-01T00:00:00Z' }, { amount: '1' });
    const used = [];
    for await (const row of gate.list('tokens', { key: 'ann' })) used.push(row.used);
    expect(used.sort()).toEqual([499, 55]);
  });

  test('a correction that the store cannot count is explained in the form', async () => {
    const { submit, spend, usage } = await startTwo();
    await spend('ann', 5);
    const typed = { amount: `${Number.MAX_SAFE_INTEGER}`, way: 'more' };
    expect(await submit(CORRECT, typed)).toContain('the most that this store can count');
    expect((await usage('ann')).tokens.used).toBe(5);
  });

  test('a form from yesterday changes nothing', async () => {
    const { form, send, clock, events } = await startTwo();
    const opened = await form(BLOCK);
    clock.advance(12 * 3_600_000);
    expect(await send(opened)).toContain('the form is more than 12 hours old');
    expect(events).toEqual([]);
  });

  test('resetting a lifetime limit says that credits come back, and emits its note', async () => {
    const limits = { tokens: { limit: 100, per: 'lifetime', key: (req) => req.headers['x-key'] } };
    const { read, submit, spend, events } = await startTwo({
      limits,
      buckets: { api: ['tokens'], job: ['tokens'] },
    });
    await spend('ann', 80);
    expect(await read(RESET)).toMatch(
      /This changes the bill.* is 80. Every credit that this key has spent comes back/,
    );
    expect(await submit(RESET, { note: 'ticket 7' })).toContain('Now: 0 used of a limit of 100');
    expect(events).toMatchObject([{ limit: 'tokens', key: 'ann', amount: -80, note: 'ticket 7' }]);
    expect(await submit(ADD, { amount: '5' })).toContain('5 more until it is lifted');
  });

  test('a past period is corrected, from its overage first', async () => {
    const { read, form, send, submit, spend, usage, clock, events } = await startTwo();
    await spend('ann', 1300);
    clock.set('2027-04-10T00:00:00Z');
    await spend('ann', 40);
    const march = { ...CORRECT, start: '2027-03-01T00:00:00Z', reset: '2027-04-01T00:00:00Z' };
    expect(await read(march)).toMatch(
      /changes the bill. The usage of the period Mar 2027 is 1,300, with 300 of overage.*invoiced already/,
    );
    const stale = await form(march);
    expect(await submit(march, { amount: '1301' })).toContain('Only 1,300 has been used.');
    expect(await submit(march, { amount: '200', note: 'dispute' })).toContain(
      'Corrected the usage of tokens for ann. Now: 1,100 used in the period Mar 2027 (100 overage).',
    );
    expect(await send(stale, { amount: '200' })).toContain('Nothing was changed');
    expect(await submit(CORRECT, { amount: '2', way: 'more' })).toContain('Now: 42 used');
    expect((await usage('ann')).tokens.used).toBe(42);
    expect(events).toMatchObject([{ amount: -200, note: 'dispute' }, { amount: 2 }]);
  });
});

test('on a store with only the four methods, a quota is reset once', async () => {
  const limits = { tokens: { limit: 100, per: 'day', key: byKey } };
  const buckets = { api: ['tokens'], job: ['tokens'] };
  const options = { store: mapStore(), overrides: undefined, caller: callerOf, limits, buckets };
  const { form, send, spend } = await start(options);
  await spend('ann', 50);
  const opened = await form(RESET);
  expect(await send(opened)).toContain('Reset the usage of tokens for ann. Now: 0 used');
  await spend('ann', 60);
  expect(await send(opened)).toMatch(/carried out already.*Now: 60 used/);
});

describe('where a limit counts a caller by another key', () => {
  async function startKeyed() {
    const apiKeys = { 7: '31', 8: '7' };
    const caller = (id) => ({ headers: { 'x-key': id, 'x-api-key': apiKeys[id] } });
    const limits = {
      rate: { limit: 5, per: 'minute', key: (req) => req.headers['x-api-key'] },
      tokens: { limit: 1000, per: 'month', key: byKey },
    };
    const operated = await start({ caller, limits });
    return { ...operated, apiKeys, charge: (id) => operated.gate.charge(caller(id)) };
  }

  test("a row's link leads to that row's count, and not to a customer with the same id", async () => {
    const { get, read, submit, charge, gate } = await startKeyed();
    for (let i = 0; i < 3; i++) await charge('8');
    const [, link] = /href="\?(key=7[^"]*)"/.exec((await get({ limit: 'rate' })).text);
    const query = Object.fromEntries(new URLSearchParams(link.replaceAll('&#38;', '&')));
    expect(await read(query)).toMatch(/Only what the store knows.* 3 of 5/);
    await submit({ ...query, do: 'block' });
    expect(await gate.overrides()).toMatchObject([{ limit: 'rate', key: '7' }]);
  });

  test('a form acts on the key that it showed, though the caller has since got another', async () => {
    const { form, send, apiKeys, gate } = await startKeyed();
    const opened = await form({ key: '7', limit: 'rate', do: 'block' });
    apiKeys[7] = '32';
    expect(await send(opened)).toContain('Set a block on rate for 31.');
    expect(await gate.overrides()).toMatchObject([{ limit: 'rate', key: '31' }]);
  });
});

test('a running period stays so when its time zone changes', async () => {
  let zone = 'Europe/London';
  const timeZone = () => zone;
  const limits = { tokens: { limit: 1000, per: 'month', keep: '400d', key: byKey, timeZone } };
  const buckets = { api: ['tokens'], job: ['tokens'] };
  const { spend, read, clock } = await start({ caller: callerOf, limits, buckets });
  await spend('ann', 5);
  clock.set('2027-04-10T00:00:00Z');
  await spend('ann', 9);
  zone = 'Asia/Tokyo';
  expect(await read({ key: 'ann', past: 'all' })).toContain('Apr 2027 running 9');
});

test('Block says that it covers one limit', async () => {
  const { read } = await start();
  expect(await read(BLOCK)).toContain('only the requests of ann that tokens counts');
});

test('an override whose limit has been removed can be lifted', async () => {
  const store = memoryStore();
  const before = await start({
    store,
    limits: { old: { limit: 1, per: 'day' } },
    buckets: { api: ['old'] },
  });
  await before.gate.override('old', '10.0.0.1', { block: true });
  const { read, submit, gate } = await start({ store });
  expect(await read({ page: 'overrides' })).toContain('10.0.0.1 old removed Blocked');
  expect(await submit({ page: 'overrides' })).toContain('Lifted an override of old for 10.0.0.1.');
  expect(await gate.overrides()).toEqual([]);
});

describe('addresses', () => {
  const key = (req) => req.headers['x-key'];
  const limits = {
    rate: { limit: 5, per: 'minute', key, anonymous: 'address' },
    tokens: { limit: 5, per: 'day', key, anonymous: 'address' },
    keyed: { limit: 5, per: 'day', key },
  };
  const options = { limits, buckets: { api: ['rate', 'tokens'], job: ['keyed'] } };

  test.each([
    ['flood', '10.0.0.0/8', 'counts by address, and this is not one address'],
    ['flood', '2001:db8::/32', 'counts by address, and this is not one address'],
    ['flood', 'sk_live_1', 'counts by address, and this is not one address'],
    ['rate', '10.0.0.0/8', 'counts by key or address, and this is a range'],
    ['rate', '10.0.0.*', 'counts by key or address, and this is a range'],
    ['rate', '10.0.0.1-10.0.0.9', 'counts by key or address, and this is a range'],
    ['keyed', '10.0.0.1', 'counts by key, and no key in use is this address'],
    ['keyed', '2001:db8::1', 'counts by key, and no key in use is this address'],
  ])('on %s, a block of %s is refused, since it would block nobody', async (limit, key, why) => {
    const { get, send, gate } = await start(options);
    expect((await get({ key })).text).not.toMatch(new RegExp(`limit=${limit}&#38;do=`));
    const answer = await send({ query: { key, limit, do: 'block' }, fields: { ends: 'never' } });
    expect(answer).toContain(`Nothing was changed, because ${limit} ${why}.`);
    expect(await gate.overrides()).toEqual([]);
  });

  test("an address that the app's own key function gives can be blocked", async () => {
    const { submit, spend } = await start({
      ...options,
      buckets: { api: ['rate'], job: ['tokens', 'keyed'] },
    });
    await spend('10.0.0.1', 1);
    await submit({ key: '10.0.0.1', limit: 'keyed', do: 'block' });
    expect((await spend('10.0.0.1', 1)).refusal.error).toBe('blocked');
  });

  test.each(['10.0.0.1', '2001:db8::1'])(
    'the key %s is not taken for that address',
    async (key) => {
      const { api, send, gate } = await start(options);
      await api.get('/api').set('X-Key', key).expect(200);
      await api.get('/api').set('X-Forwarded-For', key).expect(200);
      const answer = await send({ query: { key, limit: 'tokens', do: 'reset' }, fields: {} });
      expect(answer).toContain('Nothing was changed, because tokens has a key that looks like an');
      expect((await gate.usage({ headers: { 'x-key': key } })).tokens.used).toBe(1);
    },
  );

  describe.each(['flood', 'rate', 'tokens'])('on %s', (limit) => {
    test.each([
      ['203.0.113.7', '203.0.113.7', '203.0.113.7'],
      ['::ffff:203.0.113.7', '203.0.113.7', '203.0.113.7'],
      ['2001:DB8:0:1::7', '2001:db8:0:2::9', '2001:db8::/56'],
      ['2001:db8::/56', '2001:db8:0:2::9', '2001:db8::/56'],
    ])('%s is looked up, reset, blocked and lifted', async (key, from, counted) => {
      const { api, read, submit, gate, clock } = await start(options);
      const call = () => api.get('/api').set('X-Forwarded-For', from);
      await call().expect(200);
      const named = key === counted ? '' : `Counted as ${counted} `;
      expect(await read({ key })).toMatch(
        new RegExp(`${limit} [^,]*, by (key or )?address ${named}1 of`),
      );
      expect(await submit({ key, limit, do: 'reset' })).toContain(`for ${counted}. Now: 0 used`);

      expect(await submit({ key, limit, do: 'block' })).toContain(
        'Blocked until 11 Mar 2027, 12:00',
      );
      expect(await gate.overrides()).toMatchObject([{ limit, key: counted }]);
      await call().expect(403);
      await submit({ key, limit, do: 'lift', part: 'block' });
      await call().expect(200);

      await submit({ key, limit, do: 'block' }, { ends: '2027-03-10T13:00:00Z' });
      await call().expect(403);
      clock.advance(3_600_000);
      await call().expect(200);
    });
  });
});

test('a form that is shown again with an error keeps the end that was chosen', async () => {
  const { form, post, clock } = await start();
  const { query, fields } = await form(BLOCK);
  clock.advance(5000);
  const { text } = await post(query, { ...fields, note: 'n'.repeat(201) }).expect(400);
  expect(text).toContain('value="2027-03-11T12:00:00Z" selected');
});
