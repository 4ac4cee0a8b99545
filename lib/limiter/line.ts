import { lengthMs } from '../counters/algorithms';
import { sum, type Chain } from './chain';
import { ceilingOf } from './counters';
import type { Decision, Shortage } from './decision';
import { Forecast } from './forecast';
import type { LimitInput, LimitResult } from './limit';
import { fallsToMs } from './results';

/** Another process gives no sign when it frees a slot or a hold, so the store is asked this often. */
const [FIRST_POLL_MS, MAX_POLL_MS] = [50, 250];
/** An override or a reset can end any wait early, so the store is asked at least this often. */
const MAX_PAUSE_MS = 1000;

/** The charges that wait for one key's room in one chain, and when the next may go to the store. */
export class Line<Waiter extends { readonly order: number; readonly chains: readonly Chain[] }> {
  /** Those whose answer is awaited, oldest first. */
  readonly sent: Waiter[] = [];
  /** The others, oldest first. */
  readonly unsent: Waiter[] = [];
  /** Settles when the answers of all in `sent` have been dealt with. */
  answered: PromiseLike<void> | undefined;
  timer: NodeJS.Timeout | undefined;
  /** The last refusal for lack of room. */
  shortage!: Shortage;
  private readonly forecast = new Forecast();
  /** The chain's last answer, and the gate's time then. */
  private results!: readonly LimitResult[];
  private resultsAtMs = 0;
  /** What all in the line need of the chain. */
  private cost = 0;
  /** The last answer was a refusal, and the forecast is not trusted. */
  private isShort = true;
  /** Room has come back since the last was sent, so a refusal may be out of date. */
  private isWoken = false;
  /** From `probeAtMs`, by `performance.now()`, this many may be sent whatever the forecast. */
  private probes = 1;
  private probeAtMs = 0;
  private pollMs = FIRST_POLL_MS;

  constructor(
    readonly id: string,
    private readonly now: () => number,
  ) {}

  /** The `order` of the oldest in the line. */
  get oldest(): number {
    return Math.min(this.sent[0]?.order ?? Infinity, this.unsent[0]?.order ?? Infinity);
  }

  add(waiter: Waiter): void {
    const place = this.unsent.findLastIndex(({ order }) => order < waiter.order) + 1;
    this.unsent.splice(place, 0, waiter);
    this.cost += this.costOf(waiter.chains);
  }

  remove(waiter: Waiter): void {
    const list = this.sent[0] === waiter ? this.sent : this.unsent;
    list.splice(list.indexOf(waiter), 1);
    this.cost -= this.costOf(waiter.chains);
  }

  /** Counts the first unsent one as sent. Gives the mark for `noteEnd`. */
  noteSent(): number {
    const waiter = this.unsent.shift() as Waiter;
    this.sent.push(waiter);
    this.isWoken = false;
    return this.forecast.take(this.costOf(waiter.chains), this.now());
  }

  /** The chain has refused a charge that will wait. */
  noteShortage(decision: Decision): void {
    const { waitMs } = (this.shortage = decision.denial as Shortage);
    const pauseMs = waitMs > 0 ? decision.nowMs + waitMs - this.now() : this.pollMs;
    this.learn(decision);
    [this.isShort, this.probes] = [true, 1];
    this.probeAtMs = this.isWoken ? 0 : performance.now() + Math.min(pauseMs, MAX_PAUSE_MS);
    if (this.sent.length > 0) this.pollMs = Math.min(2 * this.pollMs, MAX_POLL_MS);
  }

  /** The first that was sent has its last answer from this line. An error has no decision. */
  noteEnd(decision: Decision | undefined, mark: number): void {
    const isAdmitted = decision !== undefined && decision.denial === undefined;
    if (decision) this.learn(decision, this.sent.length > 1 ? mark : undefined);
    // Refusals take no room, so after a block, say, each round trip refuses twice as many.
    this.probes = isAdmitted ? 1 : this.probes + 1;
    this.probeAtMs = isAdmitted && this.forecast.refill > 0 ? performance.now() + MAX_PAUSE_MS : 0;
    [this.isShort, this.pollMs] = [false, FIRST_POLL_MS];
  }

  /** Has the store asked again at once. `freed` is the room that is thought to have come back. */
  wake(freed = 0): void {
    this.forecast.correct(freed);
    [this.isShort, this.isWoken, this.probeAtMs] = [false, true, 0];
  }

  /** How long until `chains` may be sent, if they are next. `Infinity`: not before the next answer. */
  delayMs(chains: readonly Chain[]): number {
    const probeMs = this.sent.length < this.probes ? this.probeAtMs - performance.now() : Infinity;
    return Math.min(probeMs, this.roomInMs(chains));
  }

  roomInMs(chains: readonly Chain[]): number {
    return this.isShort ? Infinity : this.forecast.delayMs(this.costOf(chains), this.now());
  }

  /** The refusal of a charge that cannot wait behind the line. */
  shortageFor(chains: readonly Chain[]): Shortage {
    return { ...this.shortage, cost: this.costOf(chains), waitMs: this.leastWaitMs(chains) };
  }

  /** The least time until the chain has had room for the whole line, and then for `chains`. */
  leastWaitMs(chains: readonly Chain[]): number {
    const { results, shortage } = this;
    const cost = this.cost + this.costOf(chains);
    const room = sum(results.map(({ input, used }) => Math.max(0, ceilingOf(input) - used)));
    if (shortage.waitMs === 0 || cost <= room) return 0;
    const { input, window, tally, used } =
      results.find((it) => it.input.limit === shortage.limit) ?? results[0];
    const ceiling = sum(results.map((it) => ceilingOf(it.input)));
    if (window.algorithm === 'token-bucket') {
      return fallsToMs(tally, window, ceiling - cost) - this.now();
    }
    if (window.algorithm === 'calendar') {
      return window.endMs + Math.floor((cost - room - 1) / ceiling) * lengthMs(window) - this.now();
    }
    // At best a sliding limit frees room evenly. Up to two units come sooner, through rounding.
    const lacking = used + cost - ceiling - 2;
    return this.resultsAtMs + (lacking * lengthMs(window)) / input.max - this.now();
  }

  private learn({ chains, nowMs }: Decision, mark?: number): void {
    [this.results, this.resultsAtMs] = [this.chainIn(chains).results, nowMs];
    this.forecast.learn(this.results, nowMs, mark);
  }

  private costOf(chains: readonly Chain[]): number {
    return amountOf(this.chainIn(chains));
  }

  private chainIn(chains: readonly Chain[]): Chain {
    return chains.find(({ members }) => lineIdOf(members[0]) === this.id) as Chain;
  }
}

/** @param first A chain's first member. */
export function lineIdOf(first: LimitInput): string {
  return `${first.series.id}:${first.key}`;
}

/** The room that a charge needs in a chain. */
export function amountOf({ members }: Chain): number {
  return members.reduce((total, { cost, reserve }) => total + cost + reserve, 0);
}
