import { quotagate } from 'quotagate';
import { mapStore } from '../../docs/examples/map-store';
import { clockAt, until } from '../support/http';

const key = (req) => req.account.id;
const account = { id: 'acme' };
const tokens = { limit: 1000, per: 'month', keep: '400d', key };

test.each([60, 100, 150])(
  "under 'allow', settling to %d counts in full although the estimate's partition was down",
  async (cost) => {
    const inner = mapStore();
    const partitionOf = ({ window }) => window.id.includes('tokens');
    let isDown = true;
    const charge = async (counters, nowMs) => {
      if (isDown && partitionOf(counters[0])) throw new Error('down');
      return inner.charge(counters, nowMs);
    };
    const gate = quotagate({
      name: 'api',
      store: { ...inner, charge, partitionOf },
      whenStoreFails: 'allow',
      limits: { rate: { limit: 10, per: 'minute', key }, tokens },
      now: clockAt().now,
    }).on('storeDown', () => {});
    await gate.charge({ account }, { cost: { tokens: 0 } });
    await (await gate.charge({ account }, { cost: { tokens: 100 } })).settle({ tokens: cost });
    isDown = false;
    await until(() => !gate.isStoreDown);
    expect((await gate.usage({ account })).tokens.used).toBe(cost);
  },
);
