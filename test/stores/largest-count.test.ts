import { describeFullStores, figures } from '../support/full-stores';

describeFullStores((open) => {
  test.each(['minute', 'lifetime'])(
    'an unlimited count per %s stops at 2^53 − 1 with an error, and nothing is charged',
    async (per) => {
      const key = (req) => req.id;
      const { gate } = await open({
        limits: { calls: { limit: 10, per: 'minute', key }, bytes: { limit: Infinity, per, key } },
      });
      const caller = { id: 'a' };
      const charge = (bytes) => gate.charge(caller, { cost: { bytes } });
      await charge(Number.MAX_SAFE_INTEGER - 1);
      await expect(charge(2)).rejects.toMatchObject({ code: 'QUOTAGATE_COUNTER_REJECTED' });
      expect((await charge(1)).ok).toBe(true);
      expect(await figures(gate, caller)).toEqual({ calls: 2, bytes: Number.MAX_SAFE_INTEGER });
    },
  );
});
