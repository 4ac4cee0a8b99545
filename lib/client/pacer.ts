import type { Budget } from './advice';
import { abortable } from './clock';
import { Lane, type LaneContext, type Ticket, type Waiter } from './lane';

const MAX_ROUTES = 1000;
const MAX_BUCKETS = 100;

/** What a response says about pacing. */
export interface Report {
  readonly bucket: string;
  /** Nothing where no limit is worth waiting for. */
  readonly budget: Budget | undefined;
  readonly isSuccess: boolean;
}

/** Queues each request by the bucket that its route is known, or likely, to be counted in. */
export class Pacer {
  private readonly buckets = new Map<string, Lane>();
  private readonly routes = new Map<string, Lane>();
  /** For requests sent before any bucket is known. */
  private readonly scouts: Lane;
  private readonly unlimited: Lane;

  constructor(private readonly context: LaneContext) {
    this.scouts = new Lane(context);
    this.unlimited = new Lane(context);
    this.unlimited.widen(Infinity);
  }

  async enter(method: string, url: URL, isRetry: boolean, signal?: AbortSignal): Promise<Ticket> {
    signal?.throwIfAborted();
    // Segments with digits in them are taken for ids, versions such as v1 aside.
    const route = `${method} ${url.pathname.replace(/\/(?!v\d+\/)[^/\d]*\d[^/]*/g, '/*')}`;
    const started = new Promise<Ticket>((start) => {
      this.laneFor(route).join({ route, signal, start }, isRetry);
    });
    try {
      return await abortable(started, signal);
    } catch (reason) {
      void started.then((ticket) => this.leave(ticket));
      for (const lane of [this.scouts, this.unlimited, ...this.buckets.values()]) lane.pump();
      throw reason;
    }
  }

  /** Every ticket comes back, with a report if there was a response. */
  leave(ticket: Ticket, report?: Report): void {
    const { lane, route } = ticket;
    const actual = report && this.laneReported(report);
    if (report?.budget) actual?.learn(report.budget, actual === lane ? ticket : undefined);
    else if (actual && lane === this.scouts) lane.widen(2);
    lane.end();
    if (actual && actual !== this.routes.get(route)) {
      if (this.routes.size >= MAX_ROUTES) this.routes.clear();
      this.routes.set(route, actual);
      const hasMoved = (waiter: Waiter): boolean => this.laneFor(waiter.route) !== lane;
      const moving = actual === lane ? [] : lane.release(hasMoved);
      for (const waiter of moving) this.laneFor(waiter.route).join(waiter, false);
    }
    lane.pump();
    actual?.pump();
  }

  /** A failure with no budget may have come from in front of the limiter, so it shows nothing. */
  private laneReported({ bucket, budget, isSuccess }: Report): Lane | undefined {
    if (budget === undefined) return isSuccess ? this.unlimited : undefined;
    if (!this.buckets.has(bucket) && this.buckets.size < MAX_BUCKETS) {
      this.buckets.set(bucket, new Lane(this.context));
    }
    return this.buckets.get(bucket);
  }

  private laneFor(route: string): Lane {
    let busiest: Lane | undefined;
    for (const lane of this.buckets.values()) if (lane.sent > (busiest?.sent ?? -1)) busiest = lane;
    return this.routes.get(route) ?? busiest ?? this.scouts;
  }
}
