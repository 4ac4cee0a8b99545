import type { IncomingMessage } from 'node:http';
import { forCallback } from '../http/middleware';
import { findState } from '../http/state';
import type { Meter } from '../limits/meter';
import { Tariff } from '../limits/tariff';
import { usageOfLines, type Usage } from '../limits/usage';
import { codedError } from '../support/errors';

/** Reads a caller's usage of all of a gate's limits, whatever their buckets. */
export function usageReader(meter: Meter): (req: IncomingMessage) => Promise<Usage> {
  const tariff = new Tariff('', [...meter.limits.values()], meter);
  return async (req) => {
    const bill = tariff.blank(findState(req)?.planRankFor(meter));
    const errors = await tariff.survey(bill, forCallback(req));
    // A caller may lack one limit's key. Any other failure would make the answer misleading.
    const unexpected = errors.find((error) => !isMissingKey(error));
    if (unexpected || bill.lines.length === 0) throw unexpected ?? errors[0];
    await meter.read(bill);
    if (!bill.isKnown) {
      throw codedError('QUOTAGATE_STORE_DOWN', 'the store is down, so usage is unknown');
    }
    return usageOfLines(bill.lines);
  };
}

function isMissingKey(error: Error & { code?: unknown }): boolean {
  return error.code === 'QUOTAGATE_NO_KEY';
}
