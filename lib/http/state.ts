import type { IncomingMessage, ServerResponse } from 'node:http';
import type { Bill } from '../limits/bill';
import type { Meter } from '../limits/meter';
import { isThenable, type MaybePromise } from '../support/async';
import type { HeaderFormat } from './header-format';
import type { Voice } from './voice';

/** A place where requests are counted: a gate, one of its ceilings, or a `meter` mounted alone. */
export interface Checkpoint {
  readonly meter: Meter;
  readonly voice: Voice;
  readonly format: HeaderFormat;
  readonly isCeiling: boolean;
}

/** What has happened to one request at one checkpoint. */
export class Visit {
  bill: Bill | undefined = undefined;
  isSkipped = false;
  /** The route settings that the request last met here. */
  route: object | undefined = undefined;
  /** The smallest size cap that those settings gave it. */
  capBytes = Infinity;

  constructor(
    readonly checkpoint: Checkpoint,
    public format: HeaderFormat,
  ) {}
}

const NO_VISITS: readonly Visit[] = [];

/** What stages tell each other about one request. */
export class RequestState {
  visits: readonly Visit[] = NO_VISITS;
  /** Chosen by `selectBucket`, for the next `meter`. */
  bucket: string | undefined = undefined;
  /** Set by `quotaHeaders`, for a `meter` that comes after it. */
  format: HeaderFormat | undefined = undefined;
  /** The smallest `maxBody` met so far. */
  maxBodyBytes: number | undefined = undefined;
  /** The size of a body that a stage has read: the larger of sent and inflated. */
  bodyBytes: number | undefined = undefined;
  /** The headers written so far, kept only where a browser may need to be allowed to read them. */
  exposed: Set<string> | undefined = undefined;

  constructor(
    readonly req: IncomingMessage,
    readonly res: ServerResponse,
  ) {}

  visitTo(checkpoint: Checkpoint): Visit {
    for (const visit of this.visits) if (visit.checkpoint === checkpoint) return visit;
    const visit = new Visit(checkpoint, checkpoint.format);
    // An array that is pushed to gets room for 17, and most requests meet one checkpoint.
    this.visits = this.visits === NO_VISITS ? [visit] : [...this.visits, visit];
    return visit;
  }

  /** Each choice of bucket is for one meter only. */
  takeBucket(): string | undefined {
    const { bucket } = this;
    this.bucket = undefined;
    return bucket;
  }

  /** The plan that `meter` has already learnt. A ceiling may have asked before authentication. */
  planRankFor(meter: Meter): number | undefined {
    for (const { checkpoint, bill } of this.visits) {
      if (checkpoint.meter !== meter || bill?.planRank === undefined) continue;
      if (!checkpoint.isCeiling || bill.namedPlan) return bill.planRank;
    }
    return undefined;
  }

  /** Hands back the request's charges, in one gate or in all. Ceilings keep theirs. */
  refund(only?: Meter): MaybePromise<unknown> {
    const refunds = this.visits.map(({ checkpoint: { meter, isCeiling }, bill }) =>
      bill && !isCeiling && (only ?? meter) === meter ? meter.refund(bill) : undefined,
    );
    return refunds.some(isThenable) ? Promise.all(refunds) : undefined;
  }
}

const STATE = Symbol('quotagate');

type Carrier = IncomingMessage & { [STATE]?: RequestState };

export function stateOf(req: Carrier, res: ServerResponse): RequestState {
  return (req[STATE] ??= new RequestState(req, res));
}

/** Nothing, if the request has met no stage. */
export function findState(req: Carrier): RequestState | undefined {
  return req[STATE];
}
