import type { Middleware } from '../http/middleware';
import { Refuser } from '../http/refuse';
import type { Checkpoint } from '../http/state';
import type { Limit } from '../limits/limit';
import type { LimitOptions } from '../limits/limit-options';
import { Tariff } from '../limits/tariff';
import { meterStage } from '../stages/meter';

export interface CeilingOptions<Plan extends string = string> extends LimitOptions<Plan> {
  /** Names its counters. No other limit or ceiling of the gate may have it. */
  name: string;
}

/** A meter with one limit, a checkpoint of its own, and no headers stage. */
export function compileCeiling(limit: Limit, gate: Checkpoint): Middleware {
  const { meter } = gate;
  const checkpoint = { ...gate, isCeiling: true };
  const tariff = new Tariff(limit.name, [limit], meter);
  return meterStage(
    checkpoint,
    () => tariff,
    new Refuser(checkpoint, (state) => state.refund(meter)),
  );
}
