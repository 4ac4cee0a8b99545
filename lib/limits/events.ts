import type { StoreOperation } from '../stores/outage/guard';
import { attempt } from '../support/async';
import type { GateRequest } from '../support/callback';
import { warnOfCallback } from '../support/errors';
import { checkChoice, demand } from '../support/options';
import type { Refusal } from './refusal';
import type { LimitUsage } from './usage';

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

export type Outcome =
  'admitted' | 'refused' | 'refunded' | 'shadow_refused' | 'uncounted' | 'unavailable';

export interface GateEvents {
  /** The gate refused a request. The counter is named if a limit was the cause. */
  refused: Partial<LimitEvent> & { req: GateRequest; refusal: Refusal };
  /** A `shadow` limit would have refused a request. */
  shadowRefused: LimitEvent & { cost: number };
  /** A charge took a quota to 80%, or to 100%. */
  threshold: LimitEvent & { percent: 80 | 100 };
  /** A request is over, and this is what one limit made of it. */
  decided: { req: GateRequest; bucket: string; limit: string; outcome: Outcome };
  /** A call to a store other than `memoryStore` ended, or timed out. */
  storeCall: { operation: StoreOperation; durationMs: number; failed: boolean };
  storeDown: { error: Error };
  storeUp: { downMs: number };
  /** There was no room for a new caller. Emitted again only after a minute without that. */
  storeFull: { bucket: string };
}

export type Listener<Name extends keyof GateEvents> = (event: GateEvents[Name]) => unknown;

type Listeners = { [Name in keyof GateEvents]: readonly Listener<Name>[] };

/** Unlike Node's emitter, this keeps a listener's failure away from the request. */
export class Events {
  /** Open to reading, so that a payload is built only when someone listens. */
  readonly listeners: Listeners = {
    refused: [],
    shadowRefused: [],
    threshold: [],
    decided: [],
    storeCall: [],
    storeDown: [],
    storeUp: [],
    storeFull: [],
  };

  on<Name extends keyof GateEvents>(name: Name, listener: Listener<Name>): void {
    demand(typeof listener === 'function', 'a listener', 'a function', listener);
    this.change(name, (listeners) => [...listeners, listener]);
  }

  off<Name extends keyof GateEvents>(name: Name, listener: Listener<Name>): void {
    this.change(name, (listeners) => listeners.filter((other) => other !== listener));
  }

  /** False if nobody listens. */
  emit<Name extends keyof GateEvents>(name: Name, event: GateEvents[Name]): boolean {
    const listeners: readonly Listener<Name>[] = this.listeners[name];
    for (const listener of listeners) {
      attempt(
        () => listener(event),
        (error) => warnOfCallback(listener, `a listener for '${name}'`, error),
      );
    }
    return listeners.length > 0;
  }

  private change<Name extends keyof GateEvents>(
    name: Name,
    edit: (listeners: readonly Listener<Name>[]) => Listener<Name>[],
  ): void {
    checkChoice(name, Object.keys(this.listeners), 'an event');
    Object.assign(this.listeners, { [name]: edit(this.listeners[name]) });
  }
}
