import { STORE_EVENTS, type StoreEvents } from '../access/store-events';
import type { LimitUsage } from '../limiter/usage';
import type { GateRequest } from '../support/callback';
import type { Emitter } from '../support/emitter';
import type { Refusal } from '../support/refusal';

/** The request, and the counter that an event is about. */
export interface LimitEvent {
  req: GateRequest;
  bucket: string;
  /** The limit's name. */
  limit: string;
  /** The caller's key, or address. */
  key: string;
  /** The caller's plan, if it was asked for. */
  plan: string | undefined;
  usage: LimitUsage;
}

/** One part of what an operator has changed about a key's limit: `limit`, `add` or `block`. */
export interface Override {
  /** Replaces the limit's amount. */
  limit?: number;
  /** Adds to the amount. */
  add?: number;
  /** Refuses the key with a 403. */
  block?: true;
  /** When it ends, in RFC 3339. */
  until?: string;
  /** For other operators, in up to 200 characters. Callers never see it. */
  note?: string;
}

/** The parts that one call has set. Those that it has lifted are `null`. */
export interface OverrideChange extends Pick<Override, 'until' | 'note'> {
  limit?: number | null;
  add?: number | null;
  block?: true | null;
}

export interface OverrideEvent<Value = OverrideChange | null> {
  /** The name of the limit or ceiling. */
  limit: string;
  key: string;
  /** `null` if all parts were lifted. */
  override: Value;
}

export interface AdjustedEvent {
  limit: string;
  key: string;
  /** What was added to the usage. It is negative if usage was taken off. */
  amount: number;
  note: string | undefined;
  /** From `gate.adjust`: the period's bounds, in RFC 3339, or the grant. */
  start?: string;
  reset?: string;
  grant?: string;
}

export type Outcome =
  'admitted' | 'refused' | 'refunded' | 'shadow_refused' | 'uncounted' | 'unavailable';

export interface GateEvents extends StoreEvents {
  /** The gate refused a request. The counter is named if a limit was the cause. */
  refused: Partial<LimitEvent> & { req: GateRequest; refusal: Refusal };
  /** A `shadow` limit would have refused a request. */
  shadowRefused: LimitEvent & { cost: number };
  /** A charge took a quota to one of its `thresholds`. */
  threshold: LimitEvent & { percent: number };
  /** A request is over. It gives one limit's outcome, and the final cost to that limit. */
  decided: Omit<LimitEvent, 'plan' | 'usage'> & { outcome: Outcome; cost: number };
  /** This process set an override, or lifted one. */
  override: OverrideEvent;
  /** This process changed a count, with `gate.adjust` or `gate.reset`. */
  adjusted: AdjustedEvent;
}

export type Listener<Name extends keyof GateEvents> = (event: GateEvents[Name]) => unknown;

export type Events = Emitter<GateEvents>;

const LIMIT_EVENTS = ['refused', 'shadowRefused', 'threshold', 'decided'] as const;
const OPERATOR_EVENTS = ['override', 'adjusted'] as const;
export const EVENT_NAMES = [...LIMIT_EVENTS, ...OPERATOR_EVENTS, ...STORE_EVENTS];
