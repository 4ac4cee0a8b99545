import { asError } from '../../support/async';
import { assertOption } from '../../support/options';
import { SCRIPT, SCRIPT_SHA } from './script';

interface IoRedis {
  readonly isCluster?: boolean;
  evalsha(sha: string, keyCount: number, ...rest: string[]): Promise<unknown>;
  eval(script: string, keyCount: number, ...rest: string[]): Promise<unknown>;
}

interface NodeRedis {
  evalSha(sha: string, options: { keys: string[]; arguments: string[] }): Promise<unknown>;
  eval(script: string, options: { keys: string[]; arguments: string[] }): Promise<unknown>;
}

/** A client from ioredis or node-redis, for one server or a cluster. */
export type RedisClient = IoRedis | NodeRedis;

/** The same face on both clients. */
export interface Connection {
  readonly isCluster: boolean;
  runScript(keys: string[], argument: string): Promise<unknown>;
}

export function connectionOf(client: RedisClient): Connection {
  const isClient = Object(client) === client && ('evalSha' in client || 'evalsha' in client);
  assertOption(isClient, "redisStore's client", 'an ioredis or node-redis client', client);
  if ('evalSha' in client) {
    return {
      isCluster: 'masters' in client,
      runScript: loadingOnDemand(
        (keys, argument) => client.evalSha(SCRIPT_SHA, { keys, arguments: [argument] }),
        (keys, argument) => client.eval(SCRIPT, { keys, arguments: [argument] }),
      ),
    };
  }
  return {
    isCluster: client.isCluster === true,
    runScript: loadingOnDemand(
      (keys, argument) => client.evalsha(SCRIPT_SHA, keys.length, ...keys, argument),
      (keys, argument) => client.eval(SCRIPT, keys.length, ...keys, argument),
    ),
  };
}

type RunScript = Connection['runScript'];

/** Any server may lose its scripts at any time, so nothing is remembered about which have it. */
function loadingOnDemand(byHash: RunScript, bySource: RunScript): RunScript {
  return async (keys, argument) => {
    try {
      return await byHash(keys, argument);
    } catch (error) {
      if (!asError(error).message?.includes('NOSCRIPT')) throw error;
      return bySource(keys, argument);
    }
  };
}
