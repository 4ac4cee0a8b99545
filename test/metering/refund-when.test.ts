import { once } from 'node:events';
import { settle } from 'quotagate';
import { figures, gateInMemory } from '../support/full-stores';
import {
  catchWarnings,
  frameworks,
  rawRequest,
  send,
  serve,
  statuses,
  until,
} from '../support/http';

const key = () => 'acme';

describe.each(frameworks)('refundWhen on %s', (_name, framework) => {
  async function start(refundWhen) {
    const limits = {
      rate: { limit: 99, per: 'minute', key },
      calls: { limit: 2, per: 'day', key, refundWhen, spillTo: 'credits' },
      credits: { limit: 50, per: 'lifetime', key },
    };
    const { gate } = gateInMemory({ limits });
    const api = await serve(framework, gate, async (req, res) => {
      if (req.url === '/hang') await once(res, 'close');
      send(res, req.url === '/' ? 200 : 500, {});
      if (req.url === '/late') await settle(req, { calls: 9 });
      api.handled++;
    });
    return { api, gate };
  }
  const failed = (_req, res) => res.statusCode >= 500;

  test.each([
    ['at once', failed],
    ['in a promise', async (req, res) => failed(req, res)],
  ])(
    "hands back its own chain's part, whatever is settled later, if it answers %s",
    async (_how, when) => {
      const { api, gate } = await start(when);
      const paths = ['/fail', '/', '/', '/fail', '/late', '/'];
      expect(await statuses(6, (i) => api.get(paths[i]))).toEqual([500, 200, 200, 500, 500, 200]);
      expect(await figures(gate, {})).toEqual({ rate: 6, calls: 2, credits: 1 });
    },
  );

  test('the headers show the refund', async () => {
    await (await start(failed)).api.get('/fail').expect('X-Quota-Used', '0');
  });

  test('a hang-up refunds nothing', async () => {
    const { api, gate } = await start(failed);
    const raw = await rawRequest(api, 'GET /hang');
    await until(async () => (await figures(gate, {})).calls === 1);
    raw.socket.destroy();
    await until(() => api.handled === 1);
    expect((await figures(gate, {})).calls).toBe(1);
  });

  test('one that throws refunds nothing, and warns', async () => {
    const warnings = catchWarnings();
    const { api, gate } = await start(() => JSON.parse('{'));
    await api.get('/fail').expect(500);
    expect([(await figures(gate, {})).calls, warnings]).toEqual([
      1,
      [expect.stringMatching(/refundWhen failed/)],
    ]);
  });
});
