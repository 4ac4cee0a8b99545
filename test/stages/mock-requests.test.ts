import { quotagate } from 'quotagate';

/** The status that a gate gives a request which is no stream, or 'next'. */
function outcome(options, body, headers) {
  const gate = quotagate({ limit: 5, per: 'minute', ...options });
  return new Promise((resolve, reject) => {
    const req: any = { method: 'POST', url: '/', ip: '203.0.113.7', headers, body };
    const res: any = { setHeader() {}, getHeader() {}, end: () => resolve(res.statusCode) };
    gate(req, res, (error) => (error ? reject(error) : resolve('next')));
  });
}

const schema = { body: { type: 'object', required: ['a'], properties: { a: { type: 'string' } } } };

describe.each([{}, { 'transfer-encoding': 'chunked' }, { 'content-length': '2000' }])(
  'a mock request with the headers %j',
  (headers) => {
    test('has its body checked by a schema', async () => {
      expect(await outcome({ schema }, { a: 'x' }, headers)).toBe('next');
      expect(await outcome({ schema }, { a: 1 }, headers)).toBe(422);
      expect(await outcome({ schema }, undefined, headers)).toBe(422);
    });

    test.each(['maxBody', 'maxUpload'])('is held to %s', async (cap) => {
      const body = { a: 'x'.repeat(1992) };
      expect(await outcome({ [cap]: '2kb' }, body, headers)).toBe('next');
      expect(await outcome({ [cap]: '1kb' }, body, headers)).toBe(413);
    });
  },
);
