import { EventEmitter } from 'node:events';
import type { IncomingMessage, ServerResponse } from 'node:http';
import type { Bucket } from '../charging/bucket';
import type { BucketSelector } from '../charging/bucket-selector';
import { Charge } from '../charging/charge';
import type { GateConfig } from '../charging/gate-config';
import type { HeaderFormat } from '../charging/header-options';
import type { Limiter } from '../limiter/limiter';
import type { RequestPart } from '../schemas/schema';
import { all, type MaybePromise } from '../support/async';
import { NONE } from '../support/lists';
import { forCallback } from '../support/middleware';

/** What has happened to one request at a gate, at one of its ceilings, or at a `meter`. */
export class GateState {
  charge: Charge | undefined = undefined;
  isSkipped = false;
  /** Stands for the route settings that the request last met here. */
  selector: BucketSelector | undefined = undefined;
  /** What a `selectBucket` chose for it. */
  selected: string | undefined = undefined;
  /** The smallest size cap that route settings gave it. */
  capBytes = Infinity;
  /** `'route'` or `'router'`, from one of the app's stages: for Express, once the gate is done. */
  jump: string | undefined = undefined;

  constructor(
    readonly config: GateConfig,
    public format: HeaderFormat,
  ) {}

  get hasPassed(): boolean {
    return this.isSkipped || this.charge?.isAdmitted === true;
  }
}

type KeptBody = { value: unknown; bytes?: string | Buffer; isSent: (value: unknown) => boolean };

/** What stages tell each other about one request. */
export class RequestState {
  gates: readonly GateState[] = NONE;
  /** The gate whose stages are running. */
  running: GateState | undefined = undefined;
  /** Chosen by `selectBucket`, for the next gate or `meter`. */
  bucket: string | undefined = undefined;
  /** Set by `quotaHeaders`, for a `meter` that comes after it. */
  format: HeaderFormat | undefined = undefined;
  /** The smallest `maxBody` met so far. */
  maxBodyBytes: number | undefined = undefined;
  /** A body that a stage has waited for, as it was sent. */
  sentBody: Buffer | undefined = undefined;
  /** The stream's `readableLength` after a stage put the body back. Less means that it has been read. */
  putBack = 0;
  /** What `req.body` gives until a later parser has run. A raw parser's `bytes` come first. */
  keptBody: KeptBody | undefined = undefined;
  /** The size of a body that a stage has read: the larger of sent and inflated. */
  bodyBytes: number | undefined = undefined;
  /** The parts that have passed a schema, as checked and converted. */
  input: Partial<Record<RequestPart, unknown>> | undefined = undefined;
  /** An upload has passed its cap and is being refused, so no gate may pass the request on. */
  isAborted = false;
  /** The usage headers last written, kept only where another limit of a chain may have to replace them. */
  chainHeaders: string[] | undefined = undefined;
  /** The headers written so far, kept only where a browser may need to be allowed to read them. */
  exposed: Set<string> | undefined = undefined;

  constructor(
    readonly req: IncomingMessage,
    readonly res: ServerResponse,
  ) {}

  gateFor(config: GateConfig): GateState {
    const { gates } = this;
    for (let i = 0; i < gates.length; i++) if (gates[i].config === config) return gates[i];
    const gate = new GateState(config, (config.kind === 'meter' && this.format) || config.format);
    // Avoids `push`, which allocates room for 17 items where most requests need one.
    this.gates = gates === NONE ? [gate] : gates.concat(gate);
    return gate;
  }

  /** Nothing, if the request is skipped. Each `selectBucket` is for one gate only. */
  bucketFor(gate: GateState): MaybePromise<Bucket | undefined> {
    if (this.bucket !== undefined && gate.config.kind !== 'ceiling') {
      gate.selected = this.bucket;
      this.bucket = undefined;
    }
    return gate.selector?.select(forCallback(this.req), this.res, gate.selected);
  }

  /** Gives the gate a charge that is yet to be made or read. */
  openCharge(gate: GateState, bucket: Bucket): Charge {
    const planRank = gate.config.plans && this.planRankIn(gate.config.limiter);
    return (gate.charge = new Charge(gate.config, forCallback(this.req), bucket, planRank));
  }

  /** The plan that a gate has already learnt. A ceiling may have asked before authentication. */
  planRankIn(limiter: Limiter): number | undefined {
    for (const { config, charge } of this.gates) {
      if (config.limiter !== limiter || charge?.planRank === undefined) continue;
      if (config.kind !== 'ceiling' || charge.hasNamedPlan) return charge.planRank;
    }
    return undefined;
  }

  /** Hands back the request's charges, in one gate or in all. Ceilings keep theirs. */
  refund(only?: Limiter, keepsLeases?: boolean): MaybePromise<unknown> {
    const isMeant = ({ kind, limiter }: GateConfig): boolean =>
      kind !== 'ceiling' && (only ?? limiter) === limiter;
    return all(
      this.gates.map(({ config, charge }) => isMeant(config) && charge?.refund(keepsLeases)),
    );
  }
}

const STATE = Symbol('quotagate');
/** `instanceof` is many times faster with a constant than with a module's export. */
const NodeEmitter = EventEmitter;
const { listeners, on } = NodeEmitter.prototype;
/** Until a request has been given the state, none is searched for it. */
let isOnRequests = false;

/**
 * Under Express, a listener on the response gives the state, for an event that is never emitted. A
 * new property would give the request or response a new hidden class, which slows every later read of
 * it. Where `req.res` does not lead to the response, or that is a mock, the state is on the request.
 */
export function stateOf(req: IncomingMessage, res: ServerResponse): RequestState {
  const canListen = res instanceof NodeEmitter;
  const found = (canListen && stateOnResponse(res)) || stateOnRequest(req);
  if (found) return found;
  const state = new RequestState(req, res);
  if (canListen && Reflect.get(req, 'res') === res) {
    on.call(res, STATE, () => state);
  } else {
    isOnRequests = true;
    Reflect.set(req, STATE, state);
  }
  return state;
}

/** Nothing, if the request has met no stage. */
export function findState(req: IncomingMessage): RequestState | undefined {
  const res: unknown = Reflect.get(req, 'res');
  return stateOnRequest(req) ?? (res instanceof NodeEmitter ? stateOnResponse(res) : undefined);
}

function stateOnRequest(req: IncomingMessage): RequestState | undefined {
  return isOnRequests ? Reflect.get(req, STATE) : undefined;
}

function stateOnResponse(res: EventEmitter): RequestState | undefined {
  return (listeners.call(res, STATE) as (() => RequestState)[]).at(0)?.();
}
