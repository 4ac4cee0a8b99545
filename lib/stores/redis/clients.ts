import type { EventEmitter } from 'node:events';
import { assertOption } from '../../support/options';

type Reply = Promise<unknown>;

interface IoRedis {
  readonly isCluster?: boolean;
  evalsha(sha: string, keyCount: number, ...rest: string[]): Reply;
  eval(script: string, keyCount: number, ...rest: string[]): Reply;
}

interface NodeRedis {
  evalSha(sha: string, options: { keys: string[]; arguments: string[] }): Reply;
  eval(script: string, options: { keys: string[]; arguments: string[] }): Reply;
}

/** A client from ioredis, iovalkey or node-redis, for one server or a cluster. */
export type RedisClient = IoRedis | NodeRedis;

/** What only some versions and settings of the clients have. */
interface Extras {
  readonly options?: { legacyMode?: boolean; enableAutoPipelining?: boolean };
  readonly v4: NodeRedis;
  sendCommand(firstKey: string, isReadonly: boolean, command: string[]): Reply;
  pipeline(commands: unknown[][]): { exec(): Promise<[[Error | null, unknown]]> };
}

/** The same face on every client. */
export interface ClientAdapter {
  readonly isCluster: boolean;
  readonly events: EventEmitter;
  run(command: 'evalsha' | 'eval', script: string, keys: string[], args: string[]): Reply;
}

export function adapt(given: RedisClient): ClientAdapter {
  const has = (member: string): boolean => Object(given) === given && member in given;
  // The state tells them from look-alikes whose methods take callbacks or other arguments.
  const isClient = (has('evalSha') && has('isOpen')) || (has('evalsha') && has('status'));
  assertOption(isClient, "redisStore's client", 'an ioredis or node-redis client', given);
  const client = given as RedisClient & Extras & EventEmitter;
  const isCluster = 'evalSha' in client ? has('masters') : client.isCluster === true;
  const run = 'evalSha' in client ? nodeRedis(client, isCluster) : ioRedis(client, isCluster);
  return { isCluster, events: client, run };
}

function nodeRedis(client: NodeRedis & Extras, isCluster: boolean): ClientAdapter['run'] {
  // Version 4 sends a cluster's scripts to any node, unless it is told the key.
  if (isCluster && !('withTypeMapping' in client)) {
    return (command, script, keys, args) =>
      client.sendCommand(keys[0], false, [command, script, `${keys.length}`, ...keys, ...args]);
  }
  const promising = client.options?.legacyMode ? client.v4 : client;
  return (command, script, keys, args) =>
    promising[command === 'eval' ? 'eval' : 'evalSha'](script, { keys, arguments: args });
}

function ioRedis(client: IoRedis & Extras, isCluster: boolean): ClientAdapter['run'] {
  if (!isCluster || !client.options?.enableAutoPipelining) {
    return (command, script, keys, args) => client[command](script, keys.length, ...keys, ...args);
  }
  // Some versions fill a cluster's pipelines by the script, not the key, and then fail them all.
  return async (command, script, keys, args) => {
    const pipeline = client.pipeline([[command, script, keys.length, ...keys, ...args]]);
    const [[error, reply]] = await pipeline.exec();
    if (error) throw error;
    return reply;
  };
}
