import {
  limitBody,
  limitUrl,
  meter,
  quotagate,
  quotaHeaders,
  selectBucket,
  validate,
} from 'quotagate';
import { clockAt, frameworks, serve } from '../support/http';

const { now } = clockAt();
const schema = { body: { type: 'object', properties: { text: { type: 'string' } } } };
const counting = {
  limits: { a: { limit: 2, per: 'minute' }, b: { limit: 5, per: 'day' } },
  buckets: { small: ['a', 'b'], large: ['b'] },
  now,
};

describe.each(frameworks)('stages mounted alone on %s', (_name, framework) => {
  test('chained by hand, they do what a gate does', async () => {
    const bucket = (req) => (req.url === '/large' ? 'large' : 'small');
    const byHand = await serve(
      framework,
      limitUrl(20),
      limitBody({ maxBody: '200kb' }),
      validate(schema),
      selectBucket(bucket),
      meter(counting),
      quotaHeaders(),
    );
    const gate = await serve(
      framework,
      quotagate({ ...counting, maxUrl: 20, maxBody: '200kb', schema, bucket }),
    );
    const requests = [
      ['/' + 'x'.repeat(20), {}, 414],
      ['/', { text: 'x'.repeat(300_000) }, 413],
      ['/', { text: 1 }, 422],
      ['/', { text: 'x'.repeat(150_000) }, 200],
      ['/large', {}, 200],
      ['/', {}, 200],
      ['/', {}, 429],
    ];
    for (const [path, body, status] of requests as any) {
      const [one, other] = await Promise.all(
        [byHand, gate].map((api) =>
          api.post(path).set('X-Request-Id', 'id').send(body).expect(status),
        ),
      );
      expect(one.body).toEqual(other.body);
      if (status === 200 || status === 429) {
        expect({ ...one.headers, date: '' }).toEqual({ ...other.headers, date: '' });
      }
    }
  });

  test.each([
    ['limitUrl', limitUrl(1), 414],
    ['limitBody', limitBody({ maxBody: 1 }), 413],
    ['limitBody for uploads', limitBody({ maxUpload: 1 }), 413],
    ['validate', validate(schema), 422],
    ['meter', meter({ limit: 0, per: 'minute', message: () => 'Hayır' }), 403],
  ])("%s hands a gate's charge back, and speaks its language", async (_stage, stage, status) => {
    const api = await serve(
      framework,
      quotagate({ limit: 1, per: 'day', now, message: () => 'Hayır' }),
      stage,
    );
    for (let i = 0; i < 2; i++) {
      const { body } = await api
        .post('/path')
        .send({ text: 1 })
        .expect(status)
        .expect('X-Quota-Used', '0');
      expect(body.message).toBe('Hayır');
    }
  });

  test('validate alone has a cap of 100 KB', async () => {
    const api = await serve(framework, validate(schema));
    await api
      .post('/')
      .send({ text: 'x'.repeat(110_000) })
      .expect(413);
  });

  test('a meter with several buckets needs one to be selected', async () => {
    const api = await serve(framework, meter(counting));
    expect((await api.get('/')).body.fault).toBe('QUOTAGATE_UNKNOWN_BUCKET');
  });

  test("quotaHeaders' own choice replaces the meter's", async () => {
    const api = await serve(
      framework,
      meter({ ...counting, bucket: 'large' }),
      quotaHeaders({ headers: 'ietf-10' }),
    );
    const { headers } = await api.get('/').expect('RateLimit', '"b";r=4;t=43200');
    expect(headers).not.toHaveProperty('x-quota-used');
  });
});
