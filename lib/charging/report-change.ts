import type { Decision } from '../limiter/decision';
import type { LimitResult } from '../limiter/limit';
import { isQuota, usageOfResult } from '../limiter/usage';
import type { GateRequest } from '../support/callback';
import type { Bucket } from './bucket';
import type { LimitEvent } from './events';
import type { GateConfig } from './gate-config';

/** Whose charge an event is about. */
interface Charged {
  readonly config: GateConfig;
  readonly req: GateRequest;
  readonly bucket: Bucket;
  readonly plan: string | undefined;
}

/** Emits what one step of a charge has brought about. */
export function reportChange(charge: Charged, before: Decision | undefined, now: Decision): void {
  const { events } = charge.config;
  now.results.forEach((result, i) => {
    const { input, window, used, capacity, cost, gained } = result;
    const earlier = before?.results[i];
    if (result.wouldRefuse && !earlier?.wouldRefuse) {
      events.emit('shadowRefused', {
        ...limitEvent(charge, result),
        cost: input.cost + input.reserve,
      });
    }
    if (!isQuota(input.limit) || input.limit.isShadow || !result.isKnown) return;
    const added = earlier?.window.id === window.id ? cost - earlier.cost : gained;
    for (const percent of input.limit.thresholds) {
      const mark = (capacity * percent) / 100;
      if (used < mark || used - added >= mark) continue;
      events.emit('threshold', { ...limitEvent(charge, result), percent });
    }
  });
}

export function limitEvent({ req, bucket, plan }: Charged, result: LimitResult): LimitEvent {
  const { limit, key } = result.input;
  return { req, bucket: bucket.name, limit: limit.name, key, plan, usage: usageOfResult(result) };
}
