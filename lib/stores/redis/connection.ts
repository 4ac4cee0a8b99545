import { errorMonitor, type EventEmitter } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { asError } from '../../support/async';
import { accessRejection } from '../rejection';
import type { ClientAdapter } from './clients';
import { ACCESS_CHECK, type Call } from './script';

const DENIED = /\b(WRONGPASS|NOAUTH|NOPERM|ACL)\b|invalid password|can't run this command/;

/** A slot that is moving between nodes takes no script whose keys are not all on one of them. */
const MIGRATION_TRIES = 10;
const MIGRATION_GAP_MS = 20;

/**
 * A client that is turned away while connecting may say so only in an event, and queue its commands
 * for ever. This is the latest such error of each client, and who waits to hear of the next.
 */
interface Denials {
  latest?: Error;
  readonly listeners: Set<(error: Error) => void>;
}

const denialsByClient = new WeakMap<EventEmitter, Denials>();

function watchDenials(client: EventEmitter): Denials {
  const known = denialsByClient.get(client);
  if (known) return known;
  const denials: Denials = { listeners: new Set() };
  const note = (error: Error): void => {
    if (!isDenial(error)) return;
    denials.latest = error;
    for (const listener of denials.listeners) listener(error);
  };
  client.on(errorMonitor, note).on('node error', note);
  denialsByClient.set(client, denials);
  return denials;
}

function isDenial(error: unknown): boolean {
  return DENIED.test(asError(error).message);
}

/** Runs scripts. None is sent until the server has shown that it lets this app count. */
export class Connection {
  private hasAccess = false;
  private checksUnderWay = 0;
  private readonly denials: Denials;

  constructor(private readonly client: ClientAdapter) {
    this.denials = watchDenials(client.events);
  }

  /** @param isNew The server may lack the script, which would cost a second round trip. */
  run(call: Call, isNew: boolean): Promise<unknown> {
    if (this.hasAccess) return this.send(call, isNew);
    return this.checkAccess(`${call.keys[0]}:check`).then(() => this.send(call, isNew));
  }

  private send(call: Call, isNew: boolean, tries = 1): Promise<unknown> {
    const { script, keys, args } = call;
    const reply = isNew
      ? this.client.run('eval', script.source, keys, args)
      : this.client.run('evalsha', script.sha, keys, args);
    return reply.catch(async (error: unknown) => {
      const { message } = asError(error);
      // Any server may lose its scripts at any time.
      if (message?.includes('NOSCRIPT') && !isNew) return this.send(call, true, tries);
      if (!message?.startsWith('TRYAGAIN') || tries === MIGRATION_TRIES) {
        throw isDenial(error) ? accessRejection(asError(error)) : error;
      }
      await sleep(MIGRATION_GAP_MS);
      return this.send(call, isNew, tries + 1);
    });
  }

  private checkAccess(key: string): Promise<void> {
    const { denials } = this;
    let deny: (error: Error) => void;
    return new Promise<void>((resolve, reject) => {
      deny = (error) => reject(accessRejection(error));
      denials.listeners.add(deny);
      if (denials.latest) deny(denials.latest);
      // One check is enough to learn that a known denial is over.
      if (denials.latest && this.checksUnderWay > 0) return;
      this.runCheck(key).then(resolve, (error: Error) => (isDenial(error) ? deny : reject)(error));
    }).finally(() => denials.listeners.delete(deny));
  }

  private async runCheck(key: string): Promise<void> {
    this.checksUnderWay++;
    try {
      await Promise.all([
        this.client.run('eval', ACCESS_CHECK.source, [key], []),
        this.client.run('evalsha', ACCESS_CHECK.sha, [key], []),
      ]);
      this.hasAccess = true;
      this.denials.latest = undefined;
    } finally {
      this.checksUnderWay--;
    }
  }
}
