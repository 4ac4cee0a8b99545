import type { Counter } from '../../counters/counter';
import type { ChargeResult } from '../store';
import { Batch, type Operation } from './batch';
import type { Connection } from './connection';
import { CALL_MEMORY_MS } from './script';

/** Lua can unpack only so many values. */
const MAX_ANSWERED_PER_CALL = 1000;

/**
 * The way to one hash slot, or to the whole of a single server. Operations of one event-loop turn
 * leave as one numbered call, which can be sent again without being counted again.
 */
export class Lane {
  private readonly logKey: string;
  private batch: Batch | undefined;
  private lastCall = 0;
  /** When each call that may still be sent again was first sent, oldest first. */
  private readonly openCalls = new Map<number, number>();
  /** Calls whose replies the server need not keep any longer. */
  private readonly answeredCalls: string[] = [];

  constructor(
    private readonly connection: Connection,
    private readonly prefix: string,
    senderId: string,
  ) {
    this.logKey = `${prefix}v1:calls:${senderId}`;
  }

  run(operation: Operation, counters: readonly Counter[], nowMs: number): Promise<ChargeResult> {
    if (this.batch === undefined || this.batch.isFull) {
      this.batch = new Batch(this.prefix, this.logKey);
      setImmediate((batch) => this.send(batch), this.batch);
    }
    return this.batch.add(operation, counters, nowMs);
  }

  private send(batch: Batch): void {
    if (this.batch === batch) this.batch = undefined;
    const call = ++this.lastCall;
    const sentAtMs = performance.now();
    this.openCalls.set(call, sentAtMs);
    const answered = this.answeredCalls.splice(0, MAX_ANSWERED_PER_CALL);
    const oldest = this.oldestOpenCall(sentAtMs);
    const argument = JSON.stringify([`${call}`, oldest, answered, batch.terms, batch.operations]);

    const deliver = async (): Promise<number[]> => {
      const reply = await this.connection.runScript(batch.keys, argument);
      this.close(call);
      return (reply as unknown[]).map(Number);
    };

    // Every operation of a failed batch asks for this, and they share one attempt.
    let resent: Promise<number[]> | undefined;
    const resend = (): Promise<number[]> | undefined => {
      if (performance.now() - sentAtMs > CALL_MEMORY_MS) return undefined;
      return (resent ??= deliver().catch((error: unknown) => {
        resent = undefined;
        throw error;
      }));
    };

    deliver().then(
      (reply) => batch.answer(reply),
      (error: unknown) => {
        if (batch.changesCounters) return batch.fail(error, resend);
        this.close(call);
        batch.fail(error, () => undefined);
      },
    );
  }

  private close(call: number): void {
    if (this.openCalls.delete(call)) this.answeredCalls.push(`${call}`);
  }

  private oldestOpenCall(nowMs: number): number {
    for (const [call, sentAtMs] of this.openCalls) {
      if (nowMs - sentAtMs <= CALL_MEMORY_MS) return call;
      this.close(call);
    }
    return this.lastCall;
  }
}
