import { dashboard } from 'quotagate/dashboard';
import { byKey } from '../support/http';
import { callerOf, remoteStore, start } from './operated-api';

const ANN = { key: 'ann' };

/** An API whose limits depend on a record of each customer, which a test can change. */
async function startWith(limits, { hasCaller = true, ...more } = {}) {
  const customers = {
    ann: { plan: 'pro', anchor: '2027-01-05T09:00:00Z', zone: 'Asia/Tokyo', packs: [] },
  };
  const of = (field) => (req) => customers[byKey(req)][field];
  const given = limits(of);
  const operated = await start({
    plans: ['free', 'pro'],
    plan: of('plan'),
    limits: given,
    buckets: { api: Object.keys(given), job: ['tokens'] },
    caller: hasCaller ? async (key) => customers[key] && callerOf(key) : undefined,
    ...more,
  });
  return { ...operated, ann: customers.ann };
}

const monthly = { limit: { free: 50_000, pro: 1_000_000 }, per: 'month', keep: '400d', key: byKey };

test('caller must be a function, and its failure goes to the app', async () => {
  const { gate, get } = await start({ caller: () => Promise.reject(new Error('no database')) });
  expect(() => dashboard(gate, { authorize: () => 'read', caller: {} as any })).toThrow(/caller/);
  await get(ANN).expect(500, { message: 'no database' });
});

test('the limit is the one in force, after an Add, a Lift and a downgrade', async () => {
  const { read, submit, spend, ann } = await startWith(() => ({ tokens: monthly }));
  await spend('ann', 200_110);
  const tokens = { ...ANN, limit: 'tokens' };
  expect(await submit({ ...tokens, do: 'add' }, { amount: '5' })).toContain('200,110 of 1,000,005');
  expect(await submit({ ...tokens, do: 'lift', part: 'add' })).toContain('200,110 of 1,000,000');
  ann.plan = 'free';
  expect(await read(ANN)).toMatch(/own headers show it. Read at 12:00:00 .* 200,110 of 50,000/);
});

test('without caller, the page says what it does not know', async () => {
  const { read, spend, gate, ann } = await startWith(() => ({ tokens: monthly }), {
    hasCaller: false,
  });
  await spend('ann', 200_110);
  ann.plan = 'free';
  const text = await read(ANN);
  expect(text).toMatch(/Only what the store knows.* 200,110 used .* is not known here/);
  expect(text).not.toContain('1,000,000');
  await gate.override('tokens', 'ann', { limit: 300_000 });
  expect(await read(ANN)).toContain('200,110 of 300,000');
});

test('limits by plan, smooth or unused, and a moved anchor, show as their headers do', async () => {
  const { read, call, spend, ann, clock } = await startWith((of) => ({
    tokens: { ...monthly, anchor: of('anchor') },
    smooth: { limit: { free: 1, pro: 4 }, per: 'minute', algorithm: 'token-bucket', key: byKey },
  }));
  expect(await read(ANN)).toContain('0 of 1,000,000 Resets 5 Apr 2027, 09:00:00');
  await spend('ann', 777);
  ann.anchor = '2027-03-08T10:30:00Z';
  clock.advance(2000);
  const { headers } = await call('ann').expect(200);
  expect(headers).toMatchObject({ 'x-quota-used': '1', 'x-quota-reset': '2027-04-08T10:30:00Z' });
  const text = await read(ANN);
  expect(text).toContain('1 of 1,000,000 Resets 8 Apr 2027, 10:30:00');
  expect(text).toContain('1 of 4 Resets 10 Mar 2027, 12:00:17');
  expect(text).not.toContain('777');
  expect(await read({ ...ANN, past: 'all' })).toMatch(
    /10:30 running 1 .*09:00 no longer in use 777/,
  );
});

test('a period of an earlier anchor is corrected, and the one in use is left', async () => {
  const { submit, spend, usage, ann } = await startWith((of) => ({
    tokens: { ...monthly, anchor: of('anchor') },
  }));
  await spend('ann', 777);
  ann.anchor = '2027-03-02T00:00:00Z';
  await spend('ann', 100);
  const earlier = {
    ...ANN,
    limit: 'tokens',
    do: 'adjust',
    start: '2027-03-05T09:00:00Z',
    reset: '2027-04-05T09:00:00Z',
  };
  expect(await submit(earlier, { amount: '77' })).toContain('Now: 700 used in the period 5 Mar');
  expect((await usage('ann')).tokens.used).toBe(100);
});

test('usage is added to a past period of a limit whose overage depends on the caller', async () => {
  const tokens = { ...monthly, limit: () => 100, overage: () => 50 };
  const { submit, spend, clock } = await startWith(() => ({ tokens }));
  await spend('ann', 90);
  clock.set('2027-04-10T00:00:00Z');
  const march = {
    ...ANN,
    limit: 'tokens',
    do: 'adjust',
    start: '2027-03-01T00:00:00Z',
    reset: '2027-04-01T00:00:00Z',
  };
  expect(await submit(march, { way: 'more', amount: '30' })).toContain(
    'Now: 120 used in the period Mar 2027 (20 overage).',
  );
});

test("with caller, a key's page and its forms scan nothing", async () => {
  const { get, submit, spend, gate } = await start({ caller: callerOf });
  await spend('ann', 5);
  const list = jest.spyOn(gate, 'list');
  await get(ANN).expect(200);
  for (const action of ['add', 'adjust', 'reset']) {
    expect(await submit({ ...ANN, limit: 'tokens', do: action }, { amount: '1' })).toContain(
      'Now:',
    );
  }
  expect(list).not.toHaveBeenCalled();
});

test("each form acts on the caller's key for that limit", async () => {
  const limits = {
    rate: { limit: 5, per: 'minute', key: byKey },
    tokens: { limit: 9, per: 'day', key: (req) => req.account },
  };
  const caller = (key) => ({ ...callerOf(key), account: 'acct_1' });
  const { read, submit, gate } = await start({ limits, caller });
  expect(await read(ANN)).toContain('Counted as acct_1 0 of 9');
  expect(await submit({ ...ANN, limit: 'tokens', do: 'block' })).toContain('tokens for acct_1.');
  expect(await gate.overrides()).toMatchObject([{ limit: 'tokens', key: 'acct_1' }]);
});

test.each([
  [
    'with caller',
    (key) => (key === 'acme' ? callerOf(key) : undefined),
    'The app does not know this key',
  ],
  ['without caller', undefined, 'This key has no usage'],
])('%s, a mistyped key gets matches and no forms', async (_name, caller, words) => {
  const { get, read, spend } = await start({ caller });
  await Promise.all([spend('acme', 1), spend('other', 1)]);
  for (const find of ['acm', 'Acme', 'acmee']) {
    expect(await read({ find })).toMatch(
      new RegExp(`${words}.*Similar keys: acme Use this key anyway`),
    );
    expect((await get({ find })).text).not.toContain('do=');
  }
  expect(await read({ key: 'acm', anyway: 'yes' })).toMatch(new RegExp(`${words}.*Block`));
});

test.each([
  ['one zone', () => 'Asia/Tokyo'],
  ["each customer's zone", (of) => of('zone')],
])("in %s, Tokyo's December is labelled December", async (_name, zone) => {
  const { read, spend, clock } = await startWith((of) => ({
    tokens: { ...monthly, timeZone: zone(of) },
  }));
  clock.set('2026-12-10T00:00:00Z');
  await spend('ann', 12);
  clock.set('2027-01-10T00:00:00Z');
  for (const query of [
    { ...ANN, past: 'all' },
    { limit: 'tokens', ended: '2026-12' },
  ]) {
    const [, figures] = (await read(query)).split(/ Period /);
    expect(figures).toContain('Dec 2026');
    expect(figures).not.toContain('Nov');
  }
  expect(await read({ ...ANN, past: 'all' })).not.toContain('Nov');
});

test('grants are listed with their ends, and each can be corrected', async () => {
  const { get, read, submit, spend, usage, ann } = await startWith((of) => ({
    tokens: { grants: of('packs'), key: byKey },
    repeats: { once: (req) => req.headers['idempotency-key'], key: byKey },
  }));
  ann.packs = [
    { id: 'paid', amount: 100 },
    { id: 'promo', amount: 50, expires: '2027-06-01T00:00:00Z' },
  ];
  await spend('ann', 70);
  const text = await read(ANN);
  expect(text).toMatch(/from grants, by key 70 of 150 .*promo 50 of 50 1 Jun 2027/);
  expect(text).toContain('paid 20 of 100 Never');
  expect(text).not.toContain('repeats');
  expect(new Set((await get(ANN)).text.match(/(?<=do=)\w+/g))).toEqual(
    new Set(['adjust', 'block']),
  );
  expect(await read({ limit: 'tokens' })).toMatch(/ann · promo 50 .*ann · paid 20/);

  const promo = { ...ANN, limit: 'tokens', do: 'adjust', grant: 'promo' };
  expect(await submit(promo, { amount: '30' })).toContain('Now: 20 used in the grant promo.');
  expect((await usage('ann')).tokens.used).toBe(40);
});

test("another process's override shows in the limit at once", async () => {
  const options = { store: remoteStore(), caller: callerOf };
  const [one, other] = [await start(options), await start(options)];
  await other.read(ANN);
  await one.gate.override('tokens', 'ann', { add: 5 });
  expect(await other.read(ANN)).toContain('0 of 1,005');
});
