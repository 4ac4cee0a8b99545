import { existsSync, readFileSync } from 'node:fs';
import { request } from 'node:http';
import { delimiter, join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import express from 'express';
import { chromium, type Browser } from 'playwright-core';
import { later, listen, until } from '../support/http';
import { callerOf, start } from './operated-api';

const executablePath = process.env.PATH.split(delimiter)
  .map((folder) => join(folder, 'chromium'))
  .find(existsSync);
const describeChromium = executablePath || process.env.REQUIRE_SERVERS ? describe : describe.skip;

// A browser is several times slower while other suites share the processor.
jest.setTimeout(120_000);

describeChromium('in Chromium', () => {
  let browser: Browser;
  beforeAll(async () => {
    if (!executablePath) throw new Error('Install chromium (on Debian: apt-get install chromium).');
    const args = [
      ...['--disable-gpu', '--disable-quic', '--no-first-run', '--disable-sync'],
      ...['--disable-background-networking', '--disable-component-update'],
    ];
    browser = await chromium.launch({ executablePath, args });
  });
  afterAll(() => browser?.close());

  async function open(role = 'write', options = {}, more = {}) {
    const operated = await start({ caller: callerOf, ...more });
    const { url } = operated.api;
    const context = await browser.newContext({ baseURL: url, ...options });
    later(() => context.close());
    await context.addCookies([{ name: 'role', value: role, url }]);
    const page = await context.newPage();
    const card = (name) => page.getByRole('region', { name, exact: true });
    const textIn = async (locator) => (await locator.innerText()).replace(/\s+/g, ' ');
    /** Does something that loads a page, and waits for that page. */
    const go = (action) => Promise.all([page.waitForEvent('load'), action()]);
    /** By keyboard, since a new page ignores the mouse for a moment. */
    const press = (within, role, name) =>
      go(() => within.getByRole(role, { name, exact: true }).press('Enter'));
    /** Two clicks at one place on the screen, whatever has come to be there by the second. */
    const doubleClick = async (locator, between = () => sleep(300)) => {
      await locator.click({ trial: true });
      const { x, y, width, height } = await locator.boundingBox();
      await page.mouse.click(x + width / 2, y + height / 2);
      await between();
      await page.mouse.click(x + width / 2, y + height / 2);
    };
    return { ...operated, page, card, textIn, go, press, doubleClick };
  }

  test('every form works, without scripts', async () => {
    const { page, card, textIn, go, press, spend, usage, call, gate } = await open('write', {
      javaScriptEnabled: false,
    });
    await spend('auth0|1', 900);
    await page.goto('/admin');
    await page.getByLabel('Go to a key').fill('auth0|1');
    await go(() => page.keyboard.press('Enter'));

    await press(card('tokens'), 'link', 'Add');
    await page.getByLabel('Amount to add').fill('lots');
    await page.getByLabel('Note').fill('goodwill');
    await press(page, 'button', 'Add');
    expect(await textIn(page.locator('[aria-invalid] + .error'))).toMatch(/whole number/);
    await page.getByLabel('Amount to add').fill('2,000');
    await press(page, 'button', 'Add');
    expect(await textIn(page.getByRole('status'))).toContain(
      'Added to tokens for auth0|1. Now: 900 used of a limit of 3,000.',
    );
    expect(await textIn(card('tokens'))).toContain('2,000 more until 1 Apr 2027 · goodwill');
    expect((await usage('auth0|1')).tokens.limit).toBe(3000);

    await press(card('rate'), 'link', 'Set limit');
    await page.getByLabel('New limit').fill('50');
    await page.getByLabel('Ends').selectOption('In 2 days: 12 Mar 2027, 12:00');
    await press(page, 'button', 'Set limit');
    expect(await textIn(card('rate'))).toContain('Limit 50 until 12 Mar 2027, 12:00');
    await call('auth0|1').expect('X-RateLimit-Limit', '50');

    await press(card('rate'), 'link', 'Block');
    await press(page, 'button', 'Block');
    await call('auth0|1').expect(403);
    await press(card('rate').locator('p', { hasText: 'Blocked' }), 'link', 'Lift');
    await press(page, 'button', 'Lift');
    await call('auth0|1').expect(200).expect('X-RateLimit-Limit', '50');

    await press(card('tokens'), 'link', 'Correct');
    await page.getByLabel('Amount').fill('2');
    await press(page, 'button', 'Correct');
    expect(await textIn(card('tokens'))).toContain('900 of 3,000');

    await press(card('tokens'), 'link', 'Reset');
    await press(page, 'button', 'Reset');
    expect(await textIn(card('tokens'))).toContain('by key 0 of 3,000');
    expect((await usage('auth0|1')).tokens.used).toBe(0);

    await press(page, 'link', 'Overrides');
    await page.getByLabel('Key or note contains').fill('good');
    await press(page, 'button', 'Show');
    await press(page, 'button', 'Lift “2,000 more” on tokens for auth0|1');
    expect(await page.getByLabel('Key or note contains').inputValue()).toBe('good');
    expect(await gate.overrides()).toMatchObject([{ limit: 'rate' }]);
  });

  test('a double click on Lift lifts one override, and names its key', async () => {
    const { page, gate, textIn, doubleClick } = await open();
    for (const key of 'abcde') await gate.override('rate', `key-${key}`, { block: true });
    await page.goto('/admin?page=overrides');
    // After the first Lift the page has a notice, so the second leaves a button in the same place.
    for (const key of ['key-a', 'key-c']) {
      await doubleClick(page.getByRole('button', { name: key }));
      await page.getByRole('status').filter({ hasText: key }).waitFor();
      expect(await textIn(page.getByRole('status'))).toBe(
        `Lifted an override of rate for ${key}. Now: No override.`,
      );
    }
    expect((await gate.overrides()).map(({ key }) => key)).toEqual(['key-b', 'key-d', 'key-e']);
  });

  test('a double click on Reset over a slow link keeps the usage made in between', async () => {
    let posts = 0;
    /** Holds back the answer to the first post for good. */
    const slowLink = (req, res, next) => {
      if (req.method === 'POST' && ++posts === 1) res.end = () => res;
      next();
    };
    const { page, spend, usage, textIn } = await open('write', {}, { before: [slowLink] });
    await spend('ann', 5);
    await page.goto('/admin?key=ann&limit=tokens&do=reset');
    const button = page.getByRole('button', { name: 'Reset' });
    await button.click({ trial: true });
    const { x, y } = await button.boundingBox();
    await page.mouse.click(x + 9, y + 9);
    await until(async () => (await usage('ann')).tokens.used === 0);
    await spend('ann', 30);
    await page.mouse.click(x + 9, y + 9);
    expect(await textIn(page.getByRole('status'))).toMatch(/already.*for ann.*Now: 30 used/);
    expect([posts, (await usage('ann')).tokens.used]).toEqual([2, 30]);
  });

  test('a reload and Back neither repeat a change nor show its answer again', async () => {
    const { page, press, usage } = await open();
    await page.goto('/admin?key=ann&limit=tokens&do=add');
    await page.getByLabel('Amount to add').fill('7');
    await press(page, 'button', 'Add');
    const notices = [await page.getByRole('status').count()];
    await press(page, 'link', 'Overview');
    for (const step of [() => page.goBack(), () => page.reload(), () => page.goBack()]) {
      await step();
      notices.push(await page.getByRole('status').count());
    }
    expect(notices).toEqual([1, 0, 0, 0]);
    expect(await page.getByLabel('Amount to add').inputValue()).toBe('');
    expect((await usage('ann')).tokens.limit).toBe(1007);
  });

  test('behind a proxy on plain HTTP, a refused form names the header that makes it work', async () => {
    const { page, press, api, gate, textIn } = await open();
    let isForwarding = false;
    const proxy = await listen((req, res) => {
      const headers = { ...req.headers, host: `127.0.0.1:${api.port}` };
      // A browser sends this header over plain HTTP only to loopback.
      delete headers['sec-fetch-site'];
      if (isForwarding) headers['x-forwarded-host'] = req.headers.host;
      const onward = request(api.url + req.url, { method: req.method, headers }, (answer) =>
        answer.pipe(res.writeHead(answer.statusCode, answer.headers)),
      );
      req.pipe(onward.on('error', () => res.destroy()));
    });
    await page.goto(`${proxy.url}/admin?key=ann&limit=rate&do=block`);
    await press(page, 'button', 'Block');
    expect(await textIn(page.locator('main'))).toContain(
      'proxy_set_header X-Forwarded-Host $http_host;',
    );
    isForwarding = true;
    await page.reload();
    expect(await textIn(page.getByRole('status'))).toContain('Set a block on rate for ann.');
    expect(await gate.overrides()).toHaveLength(1);
  });

  test('a form can be opened, filled and sent by keyboard alone', async () => {
    const { page, go, usage } = await open();
    await page.goto('/admin?key=ann');
    for (let i = 0; i < 6; i++) await page.keyboard.press('Tab');
    await go(() => page.keyboard.press('Enter'));
    await page.locator('#amount:focus').waitFor();
    await page.keyboard.type('7');
    await go(() => page.keyboard.press('Enter'));
    expect((await usage('ann')).tokens.limit).toBe(1007);
  });

  test('a reader can search and download a past period, and is offered no change', async () => {
    const { page, press, spend, gate, clock } = await open('read');
    await spend('=1+1', 5);
    await spend('other', 6);
    await gate.override('rate', '=1+1', { block: true });
    clock.set('2027-04-10T00:00:00Z');
    await page.goto('/admin');
    await press(page, 'link', 'tokens');
    await page.getByLabel('Key starts with').fill('=');
    await page.getByLabel('Periods').selectOption('Ended in Mar 2027');
    const download = async () => {
      const started = page.waitForEvent('download');
      await page.getByText('Download CSV').click();
      return readFileSync(await (await started).path(), 'utf8').match(/^"[^"]*"/gm);
    };
    // The file is that of the fields, whether or not they have been shown.
    expect(await download()).toEqual([`"'=1+1"`]);
    await press(page, 'button', 'Show');
    await page.getByLabel('Key starts with').clear();
    expect(await download()).toEqual([`"'=1+1"`, '"other"']);

    const changes = page.locator('form[method=post], a[href*="do="]');
    await press(page, 'link', '=1+1');
    await page.goto(`${page.url()}&limit=rate&do=lift&part=block`);
    expect([await page.getByText('Blocked').count(), await changes.count()]).toEqual([1, 0]);
    await press(page, 'link', 'Overrides');
    expect([await page.getByText('Blocked').count(), await changes.count()]).toEqual([1, 0]);
  });

  test("another origin's form is refused, though the browser sends the cookie", async () => {
    const { page, press, api, spend, usage, textIn } = await open();
    await spend('ann', 5);
    const action = `${api.url}/admin?key=ann&limit=tokens&do=reset`;
    const form = `<form method="post" action="${action}"><button>Go</button></form>`;
    const other = await listen(express().use((_req, res) => res.send(form)));
    await page.goto(other.url);
    await press(page, 'button', 'Go');
    expect(await textIn(page.locator('main'))).toContain('did not come from this site');
    expect((await usage('ann')).tokens.used).toBe(5);
  });

  test('markup in keys and notes stays text, and each page fits a phone', async () => {
    const { page, press, card, spend, gate, clock } = await open('write', {
      viewport: { width: 340, height: 700 },
    });
    const complaints = [];
    page.on('console', (message) => complaints.push(message.text()));
    const key = `"'></title><img src=x><script>1</script>&amp;?#/../日本${'w'.repeat(40)}`;
    const note = '</bdi><img src=x> =SUM(A1) "';
    await spend(key, 1400);
    clock.set('2027-04-10T00:00:00Z');
    await spend(key, 1400);
    await spend(key, 1400);
    const check = async (text) => {
      expect(await page.locator('main').textContent()).toContain(text);
      expect(await page.locator('img, script').count()).toBe(0);
      expect(await page.evaluate('document.documentElement.scrollWidth')).toBe(340);
    };
    await page.goto('/admin');
    await check(key);
    await press(page, 'link', 'tokens');
    await check(key);
    for (const heading of ['Used', 'Included', 'Overage', 'Period']) {
      expect(await page.locator(`td[data-heading=${heading}]`).isVisible()).toBe(true);
    }
    await press(page, 'link', key);
    await press(page, 'link', 'Show past periods');
    await check('Mar 2027');
    await press(card('tokens'), 'link', 'Add');
    await check(key);
    await page.getByLabel('Amount to add').fill('1');
    await page.getByLabel('Note').fill(note);
    await press(page, 'button', 'Add');
    await check(note);
    await press(page, 'link', 'Overrides');
    await check(note);
    expect(await gate.overrides()).toMatchObject([{ key, override: { note } }]);
    // A style that the policy blocked would be reported here.
    expect(complaints).toEqual([]);
  });

  test('a long note leaves the other columns on one line', async () => {
    const { page, gate } = await open('write', { viewport: { width: 1000, height: 700 } });
    await gate.override('tokens', 'northwind-traders', {
      add: 5000,
      for: '2d',
      note: 'n'.repeat(200),
    });
    await page.goto('/admin?page=overrides');
    const lines =
      await page.evaluate(`[...document.querySelectorAll('td:not(.note, .number)')].map((cell) => {
      const range = document.createRange();
      range.selectNodeContents(cell);
      return range.getBoundingClientRect().height < 30;
    })`);
    expect(lines).toEqual([true, true, true, true]);
  });
});
