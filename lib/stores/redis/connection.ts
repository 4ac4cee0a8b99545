import { setTimeout as sleep } from 'node:timers/promises';
import { asError } from '../../support/async';
import { accessRejection, rejectionOf } from '../rejection';
import { checkAccess } from './access';
import type { ClientAdapter } from './clients';
import {
  isDenial,
  isGeneric,
  isMoved,
  isScriptMissing,
  isSlotMigrating,
  isUnwritable,
} from './errors';
import { ReconnectingClient } from './reconnecting-client';
import type { ScriptCall } from './script';

/** A slot that is moving between nodes takes no script whose keys are not all on one of them. */
const MIGRATION_TRIES = 10;
const MIGRATION_GAP_MS = 20;

/** Runs one store's scripts. None is sent until the server has shown that it lets this app count. */
export class RedisConnection {
  /** What the client puts before each key. It is known once any script has run. */
  keyPrefix = '';
  private hasAccess = false;
  private checksUnderWay = 0;
  private readonly sender: ReconnectingClient;

  constructor(own: ClientAdapter) {
    this.sender = ReconnectingClient.of(own);
  }

  get client(): ClientAdapter {
    return this.sender.current;
  }

  /** @param isNew The server may lack the script, which would cost a second round trip. */
  run(call: ScriptCall, isNew = false): Promise<unknown> {
    if (this.hasAccess) return this.send(call, isNew);
    return this.awaitAccess(call.keys[0]).then(() => this.send(call, isNew));
  }

  private send(call: ScriptCall, isNew: boolean, tries = 1): Promise<unknown> {
    return this.sender.run(isNew ? 'eval' : 'evalsha', call, async (error: unknown) => {
      // Any server may lose its scripts at any time.
      if (isScriptMissing(error) && !isNew) return this.send(call, true, tries);
      if (isSlotMigrating(error) && tries < MIGRATION_TRIES) {
        await sleep(MIGRATION_GAP_MS);
        return this.send(call, isNew, tries + 1);
      }
      if (isGeneric(error) && !isUnwritable(error)) {
        await this.check(call.keys[0], call.script.extraCommands).catch((cause: unknown) => {
          if (rejectionOf(cause)) throw cause;
        });
      }
      throw this.explain(error);
    });
  }

  /** Turns an error that only a change of the set-up can end into a rejection. */
  explain(error: unknown): unknown {
    if (isDenial(error)) return accessRejection(asError(error));
    if (!isMoved(error) || this.client.isCluster) return error;
    const problem = 'this server is one node of several, so redisStore needs a Cluster client';
    return accessRejection(new Error(`${problem}: ${asError(error).message}`));
  }

  private awaitAccess(key: string): Promise<void> {
    const { sender } = this;
    let fail: (error: unknown) => void;
    return new Promise<void>((resolve, reject) => {
      fail = (error) => reject(this.explain(error));
      sender.denialListeners.add(fail);
      if (sender.denial) fail(sender.denial);
      // One check is enough to learn that a known denial is over.
      if (sender.denial && this.checksUnderWay > 0) return;
      this.check(key).then(resolve, fail);
    }).finally(() => sender.denialListeners.delete(fail));
  }

  private async check(key: string, extraCommands?: readonly string[]): Promise<void> {
    const { sender } = this;
    this.checksUnderWay++;
    try {
      const settings = await checkAccess(sender.run.bind(sender), key, extraCommands);
      this.keyPrefix = settings.keyPrefix;
      this.hasAccess = true;
      sender.database = settings.database;
      sender.denial = undefined;
    } finally {
      this.checksUnderWay--;
    }
  }
}
