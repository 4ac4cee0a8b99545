import type { Store } from '../../stores/store';
import { asError, type MaybePromise } from '../../support/async';

const TICK_MS = 25;
export const MAX_QUEUE_MS = 5000;

export class Silence extends Error {}

/** The store went on answering, but did not get to this call in `MAX_QUEUE_MS`. */
export class QueueTimeout extends Error {}

/** The answers that have come from one partition of a store. */
export interface AnswerCount {
  answers: number;
}

export interface Timeout {
  readonly activity: AnswerCount;
  /** How long the partition may be silent. It is read at every tick. */
  readonly timeoutMs: number;
}

interface WatchedCall {
  readonly timeout: Timeout;
  readonly order: number;
  /** Cleared once the call has ended. */
  giveUp: ((error: Error) => void) | undefined;
  answersSeen: number;
  silentMs: number;
  /** When the first tick found it waiting. */
  sinceMs: number;
  isQueued: boolean;
}

const watchdogs = new WeakMap<Store, Watchdog>();

/**
 * Times every call to one store, with one timer. It measures silence in ticks and not by a clock, so
 * a stall of this process, during which no reply could have been read, is not blamed on the store.
 */
export class Watchdog {
  /**
   * Finished calls are removed at the next tick, which is cheaper than deleting each from a Set.
   */
  private calls: WatchedCall[] = [];
  private readonly activities = new Map<unknown, AnswerCount>();
  private timer: NodeJS.Timeout | undefined;
  private lastOrder = 0;
  /** The oldest call to be answered since the last tick. Those after it may be queued behind it. */
  private oldestAnswered = Infinity;

  private constructor(private readonly store: Store) {}

  /**
   * One for each store. Gates that share a store queue behind each other, so any answer shows that
   * it is up.
   */
  static of(store: Store): Watchdog {
    if (!watchdogs.has(store)) watchdogs.set(store, new Watchdog(store));
    return watchdogs.get(store) as Watchdog;
  }

  activityOf(partition: unknown): AnswerCount {
    if (!this.activities.has(partition)) this.activities.set(partition, { answers: 0 });
    return this.activities.get(partition) as AnswerCount;
  }

  /** Calls just one of `onReply` and `giveUp`, neither of which may throw. */
  watch<T>(
    reply: PromiseLike<T>,
    timeout: Timeout,
    onReply: (value: T) => void,
    giveUp: (error: Error) => void,
  ): void {
    const { activity } = timeout;
    const call: WatchedCall = {
      timeout,
      order: ++this.lastOrder,
      giveUp,
      answersSeen: this.answersFrom(activity),
      silentMs: -TICK_MS, // The tick in which a call begins may be nearly over.
      sinceMs: 0,
      isQueued: false,
    };
    this.calls.push(call);
    this.timer ??= setInterval(() => this.tick(), TICK_MS).unref();
    reply.then(
      (value) => {
        activity.answers++;
        this.oldestAnswered = Math.min(this.oldestAnswered, call.order);
        if (call.giveUp === undefined) return;
        call.giveUp = undefined;
        onReply(value);
      },
      (error: unknown) => abandon(call, asError(error)),
    );
  }

  wait<T>(reply: PromiseLike<T>, timeout: Timeout): Promise<T> {
    return new Promise((resolve, reject) => this.watch(reply, timeout, resolve, reject));
  }

  private answersFrom({ answers }: AnswerCount): number {
    return answers + (this.store.replyCount ?? 0);
  }

  private tick(): void {
    if (this.calls.length === 0) this.timer = void clearInterval(this.timer);
    const nowMs = performance.now();
    this.calls = this.calls.filter(({ giveUp }) => giveUp);
    for (const call of [...this.calls]) {
      const error = this.check(call, nowMs);
      if (error) abandon(call, error);
    }
    this.oldestAnswered = Infinity;
  }

  private check(call: WatchedCall, nowMs: number): Error | undefined {
    const { activity, timeoutMs } = call.timeout;
    const answers = this.answersFrom(activity);
    const isHeard = answers !== call.answersSeen || this.oldestAnswered < call.order;
    call.answersSeen = answers;
    call.silentMs = isHeard ? 0 : call.silentMs + TICK_MS;
    call.isQueued ||= isHeard && call.sinceMs > 0;
    call.sinceMs ||= nowMs;
    if (call.silentMs >= timeoutMs) return new Silence(`no answer in ${timeoutMs} ms`);
    if (!call.isQueued || nowMs - call.sinceMs < MAX_QUEUE_MS) return undefined;
    return new QueueTimeout(`no turn in ${MAX_QUEUE_MS} ms`);
  }
}

function abandon(call: WatchedCall, error: Error): void {
  const { giveUp } = call;
  call.giveUp = undefined;
  giveUp?.(error);
}

/** The promise of a call that may answer, or throw, at once. */
export async function started<T>(call: () => MaybePromise<T>): Promise<T> {
  return call();
}
