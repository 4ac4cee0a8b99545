import express from 'express';
import { quotagate, refund } from 'quotagate';
import { dashboard } from 'quotagate/dashboard';
import { mapStore } from '../../docs/examples/map-store';
import { collect } from '../support/full-stores';
import { byKey, later, listen, showError, statuses, until } from '../support/http';
import { runRecipe } from '../support/recipes';
import { connect } from '../support/shared';
import { startSqlite } from '../support/stores';
import { remoteStore, start, textOf } from './operated-api';

const plainGate = (more = {}) => quotagate({ limit: 100, per: 'day', ...more });

describe('access', () => {
  test('set-up needs a gate and authorize', () => {
    expect(() => dashboard(plainGate(), {} as any)).toThrow(/authorize must be a function/);
    expect(() => dashboard({} as any, { authorize: () => 'read' })).toThrow(/must be a gate/);
  });

  test.each([true, 'admin', 'WRITE', undefined, ['write']])('%p is no role', async (role: any) => {
    const gate = plainGate({ name: 'secret' });
    const api = await listen(express().use(dashboard(gate, { authorize: () => role })));
    for (const path of ['/', '/?limit=default&page=csv']) {
      expect((await api.get(path).expect(403)).text).not.toContain('secret');
    }
  });

  test("an error in authorize goes to the app's handler", async () => {
    const authorize = () => Promise.reject(new Error('no directory'));
    const api = await listen(express().use(dashboard(plainGate(), { authorize }), showError));
    await api.get('/').expect(500, { message: 'no directory' });
  });

  test("the guide's mount lets in only staff", async () => {
    const app = express();
    const staffRole = async (req) => req.get('X-Staff');
    await runRecipe('dashboard.md', 'The dashboard', { app, staffRole });
    const api = await listen(app);
    await api.get('/admin/limits').expect(403);
    await api
      .get('/admin/limits')
      .set('X-Staff', 'support')
      .expect(200, /Read only/);
    await api.get('/admin/limits').set('X-Staff', 'admin').expect(200);
  });

  test('pages may run no script, and are not cached or framed', async () => {
    const { get } = await start();
    await get()
      .expect(
        'Content-Security-Policy',
        /^default-src 'none'; style-src 'sha256-[^']+';.*frame-ancestors 'none'/,
      )
      .expect('Cache-Control', 'no-store');
  });

  test('other paths and methods go on to the app, and an unknown limit is a 404', async () => {
    const { api, get } = await start();
    await api.get('/admin/users').expect(404, /Cannot GET/);
    await api.delete('/admin').expect(404, /Cannot DELETE/);
    await get({ limit: 'constructor' }).expect(404, /no such limit/);
  });
});

describe('the last hour', () => {
  test('a request counts once, however many limits it has, and for one hour', async () => {
    const { call, spend, read, clock } = await start();
    expect(await read()).toContain(
      'No requests since 12:00:00. Most refused Nobody was refused since 12:00:00.',
    );
    await statuses(8, () => call('ann'));
    clock.advance(59 * 60_000);
    await statuses(6, () => call('bob'));
    await spend('job', 1);
    const text = await read();
    expect(text).toContain('Requests in the last hour This process only 11 admitted 4 refused');
    expect(text).toContain('12:00: 5 admitted, 3 refused');
    expect(text).toContain('Most refused ann 3 rate_limited · rate bob 1');
    clock.advance(60_000);
    expect(await read()).toMatch(/only 6 admitted 1 refused.*Most refused bob 1/);
  });

  test('the most refused caller is the one with the most refusals for all reasons', async () => {
    const { call, spend, read } = await start();
    await statuses(5 + 32, () => call('ann'));
    for (let i = 0; i < 90; i++) await spend(i < 40 ? 'ann' : 'bob', 9999);
    expect(await read()).toMatch(
      /Most refused ann 72 rate_limited · rate: 32 \w+ · tokens: 40 bob 50/,
    );
  });

  test('a refunded request was admitted, and one that a later schema refuses was not', async () => {
    const gate = plainGate();
    const app = express().use('/admin', dashboard(gate, { authorize: () => 'read' }));
    app.use(gate);
    app.get('/free', async (req, res) => (await refund(req), res.end()));
    app.get('/strict', gate.route({ schema: { query: { type: 'object', required: ['q'] } } }));
    const api = await listen(app);
    await api.get('/free').expect(200);
    await api.get('/strict').expect(422);
    expect(textOf(await api.get('/admin'))).toMatch(/1 admitted 1 refused.*127.0.0.1 1 /);
  });

  test('a blocked key is named, and a request that spills counts once', async () => {
    const limits = {
      bought: { limit: 1, per: 'lifetime', key: byKey },
      free: { limit: 1, per: 'month', key: byKey, spillTo: 'bought' },
    };
    const { gate, call, read } = await start({ limits, buckets: { api: ['bought', 'free'] } });
    expect(await statuses(2, () => call('ann'))).toEqual([200, 200]);
    await gate.override('free', 'bob', { block: true });
    await call('bob').expect(403);
    expect(await read()).toMatch(/2 admitted 1 refused.*Most refused bob 1 blocked · free/);
  });

  test.each([
    ['grants', { grants: () => [...'abc'].map((id) => ({ id, amount: 1 })) }],
    ['once, and no id', { once: () => undefined }],
  ])('a request counts once when its first limit has %s', async (_name, first) => {
    const limits = { first: { ...first, key: byKey }, rate: { limit: 9, per: 'day' } };
    const { call, read } = await start({ limits, buckets: { api: ['first', 'rate'] } });
    expect(await statuses(2, () => call('ann'))).toEqual([200, 200]);
    expect(await read()).toContain(' 2 admitted 0 refused');
  });

  test('a flood of long keys is cut short, and does not hide the caller who is refused most', async () => {
    const { spend, read } = await start();
    for (let i = 0; i < 2000; i++) await spend(i % 20 ? `${i}`.padEnd(5000, 'x') : 'ann', 9999);
    const text = await read();
    expect(text).toMatch(/2,000 refused.*Most refused ann ≥ 100 .* \d+x+… ≥ 1 /);
    expect(text).not.toContain('x'.repeat(101));
  });
});

describe('usage', () => {
  test('the overview has the top five of each limit and ceiling', async () => {
    const { spend, call, read } = await start();
    for (const [i, key] of [...'abcdef'].entries()) await spend(key, 200 * (i + 1));
    await call('a');
    expect(await read()).toContain(
      'tokens tokens per month, by key f 1,200 of 1,000 200 overage e 1,000 of 1,000 d 800 of 1,000 ' +
        'c 600 of 1,000 b 400 of 1,000 rate requests per minute, by key a 1 of 5 ' +
        'flood requests per minute, by address 127.0.0.1 1 of 1,000',
    );
  });

  test("a limit's page finds keys by their start, in any kept period", async () => {
    const { spend, read, get, clock } = await start();
    await spend('auth0|1', 1200);
    await spend('50%_off', 7);
    clock.set('2027-04-02T00:00:00Z');
    expect(await read({ limit: 'tokens' })).toContain('No usage in these periods.');
    const march = { limit: 'tokens', at: '2027-03-31T23:59' };
    expect(await read(march)).toMatch(/auth0\|1 1,200 1,000 200 Mar 2027 50%_off 7/);
    expect(await read({ ...march, prefix: ' 50% ' })).toMatch(/Period 50%_off 7 [^|]*$/);
    expect(await read({ ...march, prefix: 'z' })).toContain('Found no key that starts with z');
    expect(await read({ ...march, at: '2020-01-01T00:00' })).toContain('no longer keeps');
    for (const wrong of [
      { at: '2027-02-30T00:00' },
      { at: '', ended: '2027-05' },
      { ended: '2027-03' },
    ]) {
      await get({ ...march, ...wrong }).expect(400, /id="at-error"/);
    }
  });

  test("a month's finished periods, and their overage, are those of the invoice run", async () => {
    const anchor = (req) => Date.UTC(2026, 11, 1, Number(byKey(req)) * 5);
    const tokens = { limit: 10, overage: 900, per: 'month', keep: '400d', anchor, key: byKey };
    const options = { limits: { tokens }, buckets: { api: ['tokens'], job: ['tokens'] } };
    const { spend, read, get, gate, clock } = await start(options);
    for (let day = 0; day < 70; day += 7, clock.advance(7 * 86_400_000)) {
      for (let key = 0; key < 149; key++) await spend(key, 1 + ((key + day) % 9));
    }
    const april = { endedAfter: '2027-04-01T00:00:00Z', endedBy: '2027-05-01T00:00:00Z' };
    const run = await collect(gate.list('tokens', april));
    const sum = (name) => run.reduce((all, row) => all + row[name], 0).toLocaleString('en-US');
    expect(run).toHaveLength(149);
    const query = { limit: 'tokens', ended: '2027-04' };
    const text = await read(query);
    expect(text).toContain(
      `${sum('overage')} overage ${sum('used')} used 149 finished periods Periods`,
    );
    expect(text.split('Overage Period')[1]).not.toContain('running');
    const lines = (await get({ ...query, page: 'csv' })).text.trim().split('\r\n').slice(1);
    const expected = run.map(
      (it) => `"'${it.key}",${it.used},${it.limit},${it.overage},${it.start},${it.reset},,,,true`,
    );
    expect(lines.sort()).toEqual(expected.sort());

    expect(await read({ ...query, ended: '2027-05' })).toMatch(
      /not over .* including 19 May 2027, 12:00:00/,
    );
    expect((await read({ limit: 'tokens' })).match(/\d running/g)).toHaveLength(100);
  });

  test('a search says that it left out hashed keys, and offers those that other limits know', async () => {
    const file = startSqlite();
    later(file.stop);
    const { call, read } = await start({ store: (await connect('sqlite', file.port)).store });
    await call('auth0|1');
    expect(await read({ limit: 'rate', prefix: 'auth0' })).toMatch(
      /Found no key .* Similar keys: auth0\|1 .* only as a hash were not searched/,
    );
  });

  test('a long list is cut at 100, and says so', async () => {
    const { spend, read, gate } = await start();
    for (let i = 1; i <= 120; i++) {
      await spend(`key-${i}.`, i);
      await gate.override('rate', `key-${i}.`, { add: i, note: i === 110 ? 'Trial' : undefined });
    }
    expect(await read({ limit: 'tokens' })).toMatch(/key-120\..*key-21\.[^k]*the top 100/);
    expect(await read({ page: 'overrides' })).toContain('These are 100 of 120.');
    expect(await read({ page: 'overrides', search: 'trial' })).toContain(
      'Note key-110. rate 110 more',
    );
  });

  test("a key's page has its current usage apart from its past periods", async () => {
    const { spend, read, clock } = await start();
    await spend('ann', 1100);
    clock.set('2027-05-01T00:00:00Z');
    expect(await read({ key: 'ann' })).toMatch(/by key 0 of 1,000 .* Mar 2027 1,100 1,000 100/);
    await spend('ann', 30);
    clock.advance(10_000);
    expect(await read({ find: ' ann ' })).toContain(
      'by key 30 of 1,000 Resets 1 Jun 2027, 00:00:00',
    );
  });

  test('a period whose bounds are not known is not taken for the current one', async () => {
    const { gate, read } = await start();
    jest.spyOn(gate, 'list').mockImplementation(async function* (limit, { key, at }: any) {
      if (limit === 'tokens' && (key === 'now' || at === undefined)) yield { key, used: 55 };
    });
    expect(await read({ key: 'past' })).toContain('per month, by key 0 of');
    expect(await read({ key: 'now' })).toContain('per month, by key 55');
  });

  test('a key that is stored as a hash has a row, and can be looked up whole', async () => {
    const { spend, read } = await start();
    await spend('k'.repeat(300), 12);
    expect(await read({ limit: 'tokens' })).toMatch(/Period \S+ hash 12 /);
    expect(await read({ key: 'k'.repeat(300) })).toContain('12 of 1,000');
  });
});

describe('reading the store', () => {
  test('page loads share a scan for ten seconds', async () => {
    const { gate, get, read, spend, clock } = await start();
    const list = jest.spyOn(gate, 'list');
    await Promise.all([get(), get(), get({ limit: 'tokens' })]);
    await spend('ann', 5);
    clock.advance(9999);
    expect(await read()).toMatch(/at 12:00:00 tokens [^.]* No usage/);
    expect(list).toHaveBeenCalledTimes(3);
    clock.advance(1);
    expect(await read()).toMatch(/at 12:00:10 .* ann 5 of/);
  });

  test('only the latest 200 listings are remembered', async () => {
    const { gate, get } = await start();
    const list = jest.spyOn(gate, 'list');
    for (const prefix of [...Array(201).keys(), 200]) {
      await get({
        limit: 'tokens',
        at: `2027-03-10T0${prefix % 10}:${10 + Math.floor(prefix / 10)}`,
      });
    }
    expect(list).toHaveBeenCalledTimes(201);
    await get({ limit: 'tokens', at: '2027-03-10T00:10' });
    expect(list.mock.calls.length).toBeGreaterThan(201);
  });

  test('the overview does not wait for a slow scan, which is then reused for longer', async () => {
    const { gate, get, clock } = await start();
    let finish;
    const list = jest.spyOn(gate, 'list').mockImplementationOnce(async function* () {
      yield await new Promise((resolve) => (finish = resolve));
    });
    // A page that reloaded itself would wipe what is being typed.
    expect((await get().expect(/Still reading/)).headers.refresh).toBeUndefined();
    clock.advance(5000);
    finish({ key: 'ann', used: 3 });
    await get().expect(/>ann</);
    clock.advance(49_000);
    await get();
    expect(list.mock.calls.filter(([limit]) => limit === 'tokens')).toHaveLength(1);
  });

  test('in an outage usage is unknown, overrides still show, and changes fail', async () => {
    const store = remoteStore();
    const { gate, get, post, read, call, spend, clock } = await start({ store });
    gate.on('storeDown', () => {});
    await spend('ann', 40);
    await gate.override('rate', 'ann', { block: true });
    store.isDown = true;
    await call('bob');
    for (const query of [{}, { limit: 'tokens' }, { key: 'ann' }]) {
      const text = await read(query);
      expect(text).toMatch(/Store down.*The store is down.*Unknown while the store is down/);
      expect(text).not.toContain('No usage');
    }
    expect(await read({ page: 'overrides' })).toContain('ann rate Blocked');
    await get({ limit: 'tokens', page: 'csv' }).expect(503).expect('Content-Type', /html/);
    const add = { key: 'ann', limit: 'tokens', do: 'add' };
    await post(add, { amount: '77', ends: '1d' }).expect(503, /did not confirm.*reload this page/);
    await post({ ...add, limit: 'rate', do: 'lift', page: 'overrides' }).expect(503);
    await post({ ...add, do: 'reset' }).expect(503);
    store.isDown = false;
    await until(async () => (clock.advance(1000), await call('bob'), !gate.isStoreDown));
    expect(await read()).toMatch(/Store up.*ann 40 of 1,000/);
  });

  test('a store that stops while the API is idle shows as down, and as up once it is back', async () => {
    const store = remoteStore();
    const { read, spend, form, send, usage } = await start({ store });
    await spend('ann', 40);
    const pages = [{}, { limit: 'tokens' }, { key: 'ann' }];
    const opened = await form({ key: 'ann', limit: 'tokens', do: 'add' });
    for (const isDown of [false, true, false]) {
      store.isDown = isDown;
      for (const query of pages) {
        const text = await read(query);
        expect([/Store up/, /ann.* 40 /].map((it) => it.test(text))).toEqual([!isDown, !isDown]);
        expect([/Store down/, /Unknown/].map((it) => it.test(text))).toEqual([isDown, isDown]);
      }
      if (isDown) expect(await send(opened, { amount: '7' })).toContain('Not confirmed');
    }
    await send(opened, { amount: '7' });
    expect((await usage('ann')).tokens.limit).toBe(1007);
  });

  test('a store that fails part of the way through a page leaves no figure on it', async () => {
    const store = remoteStore();
    const { read, spend } = await start({ store });
    await spend('ann', 40);
    await read({ limit: 'tokens' });
    jest.spyOn(store, 'list').mockReturnValueOnce({
      [Symbol.asyncIterator]: () => ({ next: () => Promise.reject(new Error('down')) }),
    });
    const text = await read();
    expect([text.includes('Store down'), text.includes('ann 40')]).toEqual([true, false]);
    expect(await read()).toMatch(/Store up.*ann 40/);
  });

  test('overrides that could never be read are unknown, not absent', async () => {
    const { gate, read } = await start({ store: Object.assign(remoteStore(), { isDown: true }) });
    gate.on('storeDown', () => {});
    expect(await read({ page: 'overrides' })).toContain(
      'Overrides Unknown while the store is down.',
    );
    expect(await read({ key: 'ann' })).toContain('Unknown while the store is down.');
  });

  test('on a store that cannot list, the pages say so, and reset still works', async () => {
    const limits = { rate: { limit: 1, per: 'minute', key: byKey } };
    const options = { store: mapStore(), overrides: undefined, limits, buckets: { api: ['rate'] } };
    const { call, read, post, get } = await start(options);
    expect(await statuses(2, () => call('ann'))).toEqual([200, 429]);
    expect(await read()).toMatch(/1 admitted 1 refused.*by key .*needs a store/);
    await get({ limit: 'rate', page: 'csv' }).expect(400);
    await post({ key: 'ann', limit: 'rate', do: 'reset' }).expect(303);
    await call('ann').expect(200);
  });
});

describe('the CSV', () => {
  const csv = { limit: 'tokens', page: 'csv' };

  test('it has every key of the chosen period and prefix', async () => {
    const { spend, get, clock } = await start();
    for (let i = 0; i < 1000; i++) await spend(`key-${i}`, 1);
    await spend('née "a,b"', 1234);
    clock.set('2027-04-02T00:00:00Z');
    const march = { ...csv, ended: '2027-03' };
    expect((await get(march, 'read')).text.match(/^"key-/gm)).toHaveLength(1000);
    await get({ ...march, prefix: 'né' })
      .expect('Content-Disposition', 'attachment; filename="tokens-ended-2027-03.csv"')
      .expect(
        '\ufeffkey,used,limit,overage,start,reset,hash,anonymous,grant,finished\r\n' +
          '"née ""a,b""",1234,1000,234,2027-03-01T00:00:00Z,2027-04-01T00:00:00Z,,,,true\r\n',
      );
  });

  test.each([
    ...['=1+1', '+1', '-1', '@SUM(A1)', '\t=1', '\r=1', ' =1', '＝1', "'=1"],
    ...['00123', '123', '1e5', '12345678901234567890', '.5', '$5', '1-2', 'TRUE', 'MAR1', 'Jan 05'],
  ])('%j stays text', async (key) => {
    const { spend, get } = await start();
    await spend(key, 1);
    expect((await get(csv)).text).toContain(`\r\n"'${key}",1,`);
  });

  test('a failure part of the way through fails the download', async () => {
    const { gate, get } = await start();
    jest.spyOn(gate, 'list').mockImplementation(async function* () {
      for (let i = 0; i < 5000; i++) yield { key: `key-${i}`, used: 1 };
      throw Object.assign(new Error('down'), { code: 'QUOTAGATE_STORE_DOWN' });
    });
    await expect(get(csv)).rejects.toMatchObject({ code: 'ECONNRESET' });
  });

  test('it starts before the scan ends, and the scan stops when the client leaves', async () => {
    const { gate, api } = await start();
    let rows = 0;
    let hasStopped = false;
    jest.spyOn(gate, 'list').mockImplementation(async function* () {
      try {
        while (rows < 1e6) yield { key: 'k'.repeat(100), used: rows++ };
      } finally {
        hasStopped = true;
      }
    });
    const url = `${api.url}/admin?${new URLSearchParams(csv)}`;
    await (await fetch(url, { headers: { Cookie: 'role=read' } })).body.cancel();
    await until(() => hasStopped);
    expect(rows).toBeLessThan(1e6);
  });
});
