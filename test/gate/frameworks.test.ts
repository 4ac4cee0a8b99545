import 'reflect-metadata';
import { Controller, Get, Module, UnauthorizedException } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { rateLimit } from 'express-rate-limit';
import { quotagate } from 'quotagate';
import { createClient } from 'quotagate/client';
import supertest from 'supertest';
import {
  CHUNKED,
  clockAt,
  expresses,
  frameworks,
  later,
  listen,
  rawRequest,
  serve,
  statuses,
  until,
} from '../support/http';
import { runRecipe } from '../support/recipes';

const { now } = clockAt('12:00:23');
const onRefuse = (refusal, _req, _res, next) => next(refusal);
const spend = (api, count, path = '/') => statuses(count, () => api.get(path).set('X-Key', 'acme'));

beforeEach(() => jest.spyOn(Date, 'now').mockImplementation(now));

describe.each(frameworks)('the default error handler of %s', (_name, framework) => {
  beforeEach(() => jest.spyOn(console, 'error').mockImplementation(() => {}));

  test('gives a refusal its own status and headers', async () => {
    const app = framework();
    await runRecipe('frameworks.md', 'Your own error handler', { app });
    const api = await listen(app.use((_req, res) => res.end()));
    await spend(api, 100);
    await api
      .get('/')
      .expect(429, /Too many requests/)
      .expect('Retry-After', '37')
      .expect('X-RateLimit-Remaining', '0');
  });

  test('answers refusals of bodies, and of an upload that overflows', async () => {
    const routes = {
      '/json': { maxBody: 20, schema: { body: { type: 'array' } } },
      '/upload': { maxUpload: 10 },
    };
    let started = 0;
    const app = framework().use(quotagate({ limit: 9, per: 'day', onRefuse, routes }));
    const api = await listen(app.use((req) => (started++, req.on('error', () => {}).resume())));
    await api.post('/json').send({}).expect(422);
    await api
      .post('/json')
      .send(['x'.repeat(20)])
      .expect(413);
    const raw = await rawRequest(api, 'POST /upload', CHUNKED);
    await until(() => started === 1);
    raw.chunk('x'.repeat(11));
    raw.end();
    await until(() => raw.received);
    expect(raw.received).toMatch(/^HTTP\/1.1 413/);
  }, 5000);
});

describe.each(expresses)('on %s', (_name, express) => {
  test('refusals can be problem details, which the client reads', async () => {
    const app = express();
    await runRecipe('frameworks.md', 'Problem details', { app });
    const api = await listen(app.use((_req, res) => res.end()));
    await spend(api, 100);
    await api
      .get('/')
      .set('X-Request-Id', 'id')
      .expect('Content-Type', 'application/problem+json; charset=utf-8')
      .expect(429, {
        type: 'https://example.com/problems/rate_limited',
        title: 'Too Many Requests',
        status: 429,
        detail: 'Too many requests. Try again in 37 seconds.',
        error: 'rate_limited',
        retry_after_sec: 37,
        limit_name: 'default',
        request_id: 'id',
      });
    await expect(createClient({ baseUrl: api.url, retries: 0 }).json('/')).rejects.toMatchObject({
      code: 'rate_limited',
      message: expect.stringContaining('37 seconds'),
    });
  });

  describe('what express-rate-limit does', () => {
    test('skip gets the response', async () => {
      const gate = quotagate({ limit: 1, per: 'minute', skip: (_req, res) => res.locals.isStaff });
      const late = gate.route({ skip: (_req, res) => res.locals.isStaff });
      const api = await serve(
        express,
        (req, res, next) => ((res.locals.isStaff = req.url === '/staff'), next()),
        gate,
        late,
      );
      expect([...(await spend(api, 2, '/staff')), ...(await spend(api, 2))]).toEqual([
        200, 200, 200, 429,
      ]);
    });

    test('an object from message is the body, and a limit of 0 is a 403', async () => {
      const gate = quotagate({ limit: 0, per: 'minute', message: () => ({ error: 'Go away' }) });
      const errors = [];
      gate.on('refused', ({ refusal }) => errors.push(refusal.error));
      await (await serve(express, gate)).get('/').expect(403, { error: 'Go away' });
      expect(errors).toEqual(['cost_exceeds_limit']);
    });

    /** The status and the limit's headers of the first, the last admitted and a refused request. */
    async function answersOf(app) {
      const api = await listen(app.use((_req, res) => res.end()));
      const answers = [];
      for (let i = 1; i <= 101; i++) {
        const { status, headers } = await api.get('/');
        const shown = Object.entries(headers).filter(([name]) =>
          /ratelimit(?!-bucket)|retry/.test(name),
        );
        if (i === 1 || i >= 100) answers.push({ status, ...Object.fromEntries(shown) });
      }
      return answers;
    }

    test.each([
      ['Moving from express-rate-limit', false],
      ['Keeping RateLimit-Limit', true],
      ['Keeping the headers of draft 7', 'draft-7'],
    ])("the guide's recipe for %p answers as it does", async (heading, standardHeaders: any) => {
      // At the start of a window, where a window from the first request is the same one.
      jest.spyOn(Date, 'now').mockImplementation(clockAt('12:00:00').now);
      const stages = [];
      await runRecipe('from-express-rate-limit.md', heading, {
        app: { use: (it) => stages.push(it) },
      });
      const peer = rateLimit({ windowMs: 900_000, limit: 100, standardHeaders });
      const expected = await answersOf(express().use(peer));
      expect(expected[2]).toMatchObject({ status: 429, 'x-ratelimit-limit': '100' });
      expect(await answersOf(express().use(stages.at(-1)))).toEqual(expected);
    });
  });
});

describe('NestJS', () => {
  class Pages {
    list() {
      return [];
    }
  }
  Get()(Pages.prototype, 'list', Object.getOwnPropertyDescriptor(Pages.prototype, 'list'));
  Controller()(Pages);
  class App {}
  Module({ controllers: [Pages] })(App);

  const authGuard = {
    canActivate(context) {
      const req = context.switchToHttp().getRequest();
      if (!req.get('x-key')) throw new UnauthorizedException();
      req.account = { id: req.get('x-key') };
      return true;
    },
  };

  async function start(setUp) {
    const nest = await NestFactory.create(App, { logger: false });
    later(() => nest.close());
    await setUp(nest);
    await nest.listen(0, '127.0.0.1');
    return supertest(await nest.getUrl());
  }

  test('a gate runs as a guard, after the one that authenticates', async () => {
    const api = await start((nest) => runRecipe('frameworks.md', 'NestJS', { nest, authGuard }));
    await api.get('/').expect(401);
    expect(new Set(await spend(api, 100))).toEqual(new Set([200]));
    const { body } = await api
      .get('/')
      .set('X-Key', 'acme')
      .expect(429)
      .expect('Retry-After', '37');
    expect(body).toMatchObject({ error: 'rate_limited', retry_after_sec: 37 });
    await api.get('/').set('X-Key', 'other').expect(200).expect('X-RateLimit-Remaining', '99');
  });

  test('next(refusal) gets its own status', async () => {
    const api = await start((nest) => nest.use(quotagate({ limit: 1, per: 'minute', onRefuse })));
    expect(await spend(api, 2)).toEqual([200, 429]);
  });
});
