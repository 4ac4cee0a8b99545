import { errorMonitor, type EventEmitter } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { checkAccess } from './access';
import type { ClientAdapter, SpareClient } from './clients';
import { isDenial, isFromServer, isReplica } from './errors';
import type { ScriptCall } from './script';

/** A call that is the oldest at two ticks in a row is stuck. This is also the gap between spares. */
const TICK_MS = 1000;
const CONNECT_WAIT_MS = 3000;

/** A call that has had no answer yet. */
interface Pending {
  readonly command: 'eval' | 'evalsha';
  readonly call: ScriptCall;
  /** The client that it was last sent on, and the reply from there. */
  client?: ClientAdapter;
  reply?: Promise<unknown>;
  resolve(reply: unknown): void;
  recover(error: unknown): Promise<unknown>;
}

const fail = (error: unknown): Promise<unknown> => Promise.reject(error);

const byClient = new WeakMap<EventEmitter, ReconnectingClient>();

/**
 * Sends calls on the app's client. On their default settings, clients never leave a connection that
 * has gone silent, or a primary that has become a replica. To end that connection would cut off the
 * app's own commands. So the calls move to a spare client, once it has shown that it can write, and
 * move back when the app's client answers, reconnects or is closed.
 */
export class ReconnectingClient {
  current: ClientAdapter;
  /** The database that the app's client uses, which its options may not show. */
  database = 0;
  /**
   * A client that is turned away while connecting may say so only in an event, and queue its commands
   * for ever. This is the latest such error, and who waits to hear of the next.
   */
  denial: Error | undefined;
  readonly denialListeners = new Set<(error: Error) => void>();
  private spare: SpareClient | undefined;
  /** Pending while a spare is being tried. Settled until the next may be. */
  private trial: Promise<void> | undefined;
  /** Oldest first. A Set that is filled and emptied on every call costs more garbage collection. */
  private readonly pending: Pending[] = [];
  private oldestAtLastTick: Pending | undefined;
  private timer: NodeJS.Timeout | undefined;

  private constructor(private readonly own: ClientAdapter) {
    this.current = own;
    const noteDenial = (error: Error): void => {
      if (!isDenial(error)) return;
      this.denial = error;
      for (const listener of this.denialListeners) listener(error);
    };
    const moveBack = (): void => this.moveTo(undefined);
    own.events.on(errorMonitor, noteDenial).on('node error', noteDenial);
    own.events.on('ready', moveBack).on('end', moveBack);
  }

  /** Stores that share a client share its spare. */
  static of(own: ClientAdapter): ReconnectingClient {
    if (!byClient.has(own.events)) byClient.set(own.events, new ReconnectingClient(own));
    return byClient.get(own.events) as ReconnectingClient;
  }

  /** @param recover Does what a `catch` on the result would, but adds no step to a call that works. */
  run(command: Pending['command'], call: ScriptCall, recover = fail): Promise<unknown> {
    this.timer ??= setInterval(() => this.tick(), TICK_MS).unref();
    return new Promise((resolve) => {
      const pending = { command, call, client: undefined, reply: undefined, resolve, recover };
      this.send(pending);
      this.pending.push(pending);
    });
  }

  private send(pending: Pending): void {
    const client = (pending.client = this.current);
    pending.reply = client.run(pending.command, pending.call);
    pending.reply.then(
      (reply) => {
        this.remove(pending);
        pending.resolve(reply);
      },
      async (error: unknown) => {
        const isStuck = isReplica(error) || (client.hasTimeout && !isFromServer(error));
        if (isStuck && pending.client === client) await this.trySpare(pending);
        if (pending.client !== client) return; // It has been sent again.
        this.remove(pending);
        pending.resolve(pending.recover(error));
      },
    );
  }

  private remove(pending: Pending): void {
    const at = this.pending.indexOf(pending);
    if (at === 0) this.pending.shift();
    else if (at > 0) this.pending.splice(at, 1);
  }

  private tick(): void {
    // Not every client has an event for being closed.
    if (!this.own.mayBeStuck()) this.moveTo(undefined);
    const oldest = this.pending.find(({ client }) => client === this.current);
    if (!oldest && !this.spare) this.timer = void clearInterval(this.timer);
    if (oldest && oldest === this.oldestAtLastTick) void this.trySpare(oldest);
    this.oldestAtLastTick = oldest;
  }

  private trySpare(stuck: Pending): Promise<void> {
    return (this.trial ??= this.openSpare(stuck)
      .catch(() => {}) // The server is in trouble, not the connection.
      .finally(() => setTimeout(() => (this.trial = undefined), TICK_MS).unref()));
  }

  private async openSpare(stuck: Pending): Promise<void> {
    const { own } = this;
    const { client, reply } = stuck;
    const isNeeded = (): boolean =>
      this.pending.includes(stuck) && stuck.client === client && own.mayBeStuck();
    if (!isNeeded()) return;
    const spare = own.duplicate();
    const working = spare
      .connect(this.database)
      .then(() => checkAccess(spare.run, stuck.call.keys[0]))
      .then(() => true);
    const timeout = sleep(CONNECT_WAIT_MS, false, { ref: false });
    const works = await Promise.race([working, timeout]).catch(() => false);
    if (!works || !isNeeded()) {
      spare.close();
      // A client that is closed while it connects may still finish connecting.
      return void working.then(spare.close, () => {});
    }
    this.moveTo(spare);
    if (client === own) reply?.then(() => this.moveTo(undefined)).catch(() => {});
  }

  private moveTo(spare: SpareClient | undefined): void {
    const before = this.spare;
    if (spare === before) return;
    this.spare = spare;
    this.current = spare ?? this.own;
    for (const pending of this.pending) if (!pending.call.isUnrepeatable) this.send(pending);
    before?.close();
  }
}
