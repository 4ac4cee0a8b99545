import { figures, gateInMemory } from '../support/full-stores';
import { later, until } from '../support/http';
import { startRedis } from '../support/servers';
import { connect, describeRedis, startProxy } from '../support/shared';

describeRedis('a connection to Redis is cut while an override is on its way', () => {
  test.each(['ioredis', 'node-redis'])(
    'through %s, its event follows',
    async (kind) => {
      const server = await startRedis();
      later(server.stop);
      let state = 'up';
      const port = await startProxy(server.port, (bytes) => {
        if (state === 'up' && bytes.includes('"add":5')) state = 'cut';
        return state === 'cut';
      });
      const { store } = await connect(kind, port);
      const limit = { limit: 1, per: 'day', key: () => 'a' };
      const { gate } = gateInMemory({ ...limit, name: 'api', store, overrides: true });
      const events = [];
      gate.on('override', ({ override }) => events.push(override));
      await expect(gate.override('default', 'a', { add: 5 })).rejects.toMatchObject({
        mayTakeEffect: true,
      });
      expect(events).toEqual([]);
      state = 'mended';
      await until(() => events.length > 0);
      await gate.override('default', 'a', { limit: 10 });
      expect(events).toEqual([{ add: 5 }, { limit: 10 }]);
      expect(await figures(gate, {}, 'limit')).toEqual({ default: 15 });
    },
    30_000,
  );
});
