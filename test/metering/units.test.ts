import express from 'express';
import { figures, gateInMemory } from '../support/full-stores';
import { serve } from '../support/http';

const key = () => 'acme';

test('an amount for one limit of a unit is that of the others too, unless they are named', async () => {
  const ofTokens = (limit, more?) => ({ limit, per: 'day', unit: 'tokens', key, ...more });
  const limits = {
    tokens: ofTokens(100_000),
    perKey: ofTokens(1000),
    tally: ofTokens(Infinity),
    calls: { limit: 9, per: 'day', key },
  };
  const { gate } = gateInMemory({ limits, cost: { tokens: 900 } });
  const api = await serve(express, gate);
  await api.get('/').expect('X-Quota-Used-Tokens', '900');
  expect((await api.get('/').expect(429)).body.limit_name).toBe('perKey');
  const charge = await gate.charge({}, { cost: { tokens: 50, perKey: 2 } });
  expect(await figures(gate, {})).toEqual({ tokens: 950, perKey: 902, tally: 950, calls: 2 });
  await charge.settle({ tally: 10 });
  expect(await figures(gate, {})).toEqual({ tokens: 910, perKey: 910, tally: 910, calls: 2 });
});
