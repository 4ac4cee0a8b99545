import { checkCost, type Cost } from '../limits/cost';
import type { Meter } from '../limits/meter';
import { Tariff } from '../limits/tariff';
import { codedError, show, showAll } from '../support/errors';
import { checkChoice } from '../support/options';
import type { BucketChoice } from './select-bucket';

/** Gives the tariff of the bucket that was chosen for a request. */
export type Tariffs = (bucket: string | undefined) => Tariff;

/** The tariff of each of a meter's buckets at one cost. */
export function compileTariffs(meter: Meter, cost: Cost | undefined, prefix = ''): Tariffs {
  if (cost !== undefined) checkCost(cost, [...meter.limits.keys()], `${prefix}cost`);
  const tariffs = new Map<string | undefined, Tariff>();
  for (const [name, limits] of meter.buckets) {
    tariffs.set(name, new Tariff(name, limits, meter, cost));
  }
  return (bucket) => {
    const tariff = tariffs.get(bucket);
    if (tariff) return tariff;
    const problem =
      bucket === undefined ? 'no bucket was selected' : `there is no bucket ${show(bucket)}`;
    const known = showAll(meter.buckets.keys());
    throw codedError('QUOTAGATE_UNKNOWN_BUCKET', `${problem}; the buckets are ${known}`);
  };
}

export function checkBucket(bucket: BucketChoice | undefined, meter: Meter, prefix = ''): void {
  if (bucket === undefined || typeof bucket === 'function') return;
  checkChoice(bucket, [...meter.buckets.keys()], `${prefix}bucket`);
}

/** The bucket that needs no choosing, because there is no other. */
export function onlyBucket({ buckets }: Meter): string | undefined {
  return buckets.size === 1 ? [...buckets.keys()][0] : undefined;
}
