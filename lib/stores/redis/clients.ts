import type { EventEmitter } from 'node:events';
import { assertOption } from '../../support/options';
import type { ScriptCall, RunScript } from './script';

type Reply = Promise<unknown>;

interface IoRedis {
  evalsha(sha: string, keyCount: number, ...rest: string[]): Reply;
  eval(script: string, keyCount: number, ...rest: string[]): Reply;
}

interface NodeRedis {
  evalSha(sha: string, options: { keys: string[]; arguments: string[] }): Reply;
  eval(script: string, options: { keys: string[]; arguments: string[] }): Reply;
}

/** A client from ioredis, iovalkey or node-redis, for one server or a cluster. */
export type RedisClient = IoRedis | NodeRedis;

/** The same interface to every client. */
export interface ClientAdapter {
  readonly isCluster: boolean;
  /** The client fails a command that gets no answer, but keeps the connection. */
  readonly hasTimeout: boolean;
  readonly events: EventEmitter;
  readonly run: RunScript;
  /** Gives `[cursor, keys]`. On a cluster, it asks the primary of `slot`. */
  scan(slot: number, cursor: string, pattern: string, count: number): Reply;
  /** Gives each key's text or `null`, from the server that `scan` asks. Names are whole, as it gives them. */
  mget(slot: number, names: string[]): Reply;
  /** The address of a hash slot's primary, as far as a cluster's client knows it. */
  primaryOf(slot: number): string | undefined;
  /** False if the client is closed, or is known to be opening a new connection by itself. */
  mayBeStuck(): boolean;
  /** A second client with the same settings, not connected yet. */
  duplicate(): SpareClient;
}

export interface SpareClient extends ClientAdapter {
  connect(database: number): Promise<void>;
  close(): void;
}

export function adapt(client: RedisClient): ClientAdapter {
  const has = (member: string): boolean => Object(client) === client && member in client;
  // The state tells them from look-alikes whose methods take callbacks or other arguments.
  const isClient = (has('evalSha') && has('isOpen')) || (has('evalsha') && has('status'));
  assertOption(isClient, "redisStore's client", 'an ioredis or node-redis client', client);
  return has('evalSha') ? nodeRedis(client as FullNodeRedis) : ioRedis(client as FullIoRedis);
}

const ignore = (): void => {};

const textOf = (command: string, { script }: ScriptCall): string =>
  command === 'eval' ? script.source : script.sha;

interface IoRedisOptions {
  readonly host?: string;
  readonly port?: number;
  readonly keyPrefix?: string;
  readonly enableAutoPipelining?: boolean;
  readonly commandTimeout?: number;
  readonly redisOptions?: IoRedisOptions;
}

/** Some of these members belong only to a cluster, or only to one server. */
interface FullIoRedis extends IoRedis, EventEmitter {
  readonly status: string;
  readonly options: IoRedisOptions;
  readonly slots: (string[] | undefined)[];
  nodes(role: 'master'): FullIoRedis[];
  pipeline(commands: unknown[][]): { exec(): Promise<[[Error | null, unknown]]> };
  scan(...args: (string | number)[]): Reply;
  mget(keys: string[]): Reply;
  select(database: number): Reply;
  duplicate(...overrides: object[]): FullIoRedis;
  connect(): Reply;
  disconnect(): void;
}

function ioRedis(client: FullIoRedis): ClientAdapter {
  const isCluster = 'nodes' in (client as object);
  const primaryOf = (slot: number): string | undefined => client.slots?.[slot]?.[0];
  const primary = (slot: number): FullIoRedis => {
    const isPrimary = ({ options }: FullIoRedis): boolean =>
      `${options.host}:${options.port}` === primaryOf(slot);
    const node = isCluster ? client.nodes('master').find(isPrimary) : client;
    if (node === undefined) throw new Error(`no primary is known for hash slot ${slot}`);
    return node;
  };
  const runAlone: RunScript = async (command, call) => {
    const { keys, args } = call;
    const pipeline = client.pipeline([
      [command, textOf(command, call), keys.length, ...keys, ...args],
    ]);
    const [[error, reply]] = await pipeline.exec();
    if (error) throw error;
    return reply;
  };
  return {
    isCluster,
    events: client,
    primaryOf,
    hasTimeout: (client.options?.redisOptions ?? client.options)?.commandTimeout !== undefined,
    mayBeStuck: () => client.status === 'ready' || client.status === 'connect',
    // Some versions fill a cluster's pipelines by the script, not the key, and then fail them all.
    run:
      isCluster && client.options?.enableAutoPipelining
        ? runAlone
        : (command, call) =>
            client[command](textOf(command, call), call.keys.length, ...call.keys, ...call.args),
    scan: async (slot, cursor, pattern, count) =>
      primary(slot).scan(cursor, 'MATCH', pattern, 'COUNT', count),
    async mget(slot, names) {
      const node = primary(slot);
      const added = node.options?.keyPrefix;
      if (!added) return node.mget(names);
      // A cluster's nodes may have another prefix than the cluster. A script's arguments get none.
      return names.every((name) => name.startsWith(added))
        ? node.mget(names.map((name) => name.slice(added.length)))
        : node.eval("return redis.call('MGET', (table.unpack or unpack)(ARGV))", 0, ...names);
    },
    duplicate() {
      const lazy = { lazyConnect: true };
      const spare = (isCluster ? client.duplicate([], lazy) : client.duplicate(lazy)).on(
        'error',
        ignore,
      );
      return {
        ...ioRedis(spare),
        async connect(database) {
          await spare.connect();
          if (database > 0) await spare.select(database);
        },
        close: () => spare.disconnect(),
      };
    },
  };
}

/** Some of these members belong only to a cluster or to one server, or only to some versions. */
interface FullNodeRedis extends NodeRedis, EventEmitter {
  readonly isOpen: boolean;
  readonly options?: { legacyMode?: boolean };
  readonly v4: FullNodeRedis;
  readonly slots: ({ master: { address: string } } | undefined)[];
  nodeClient(node: unknown): FullNodeRedis | Promise<FullNodeRedis>;
  sendCommand(command: string[]): Reply;
  sendCommand(isReadonly: boolean, command: string[]): Reply;
  sendCommand(firstKey: string, isReadonly: boolean, command: string[]): Reply;
  select(database: number): Reply;
  duplicate?(): FullNodeRedis;
  connect(): Reply;
  unref?(): void;
  destroy?(): unknown;
  disconnect(): Reply;
}

function nodeRedis(client: FullNodeRedis): ClientAdapter {
  const isCluster = 'masters' in client;
  const isVersion4 = !('withTypeMapping' in client);
  const promising = (of: FullNodeRedis): FullNodeRedis => (of.options?.legacyMode ? of.v4 : of);
  const commands = promising(client);
  const runByKey: RunScript = (command, call) => {
    const { keys, args } = call;
    const words = [command, textOf(command, call), `${keys.length}`, ...keys, ...args];
    return client.sendCommand(keys[0], false, words);
  };
  // The client's own `scan` rounds a large cursor in version 4. Its reads may also go to replicas,
  // which can lag, and to which another server's cursor means nothing.
  const askPrimary = async (slot: number, words: string[]): Reply => {
    const node = isCluster ? await client.nodeClient(client.slots[slot]?.master) : commands;
    return 'getMasterNode' in client ? node.sendCommand(false, words) : node.sendCommand(words);
  };
  const adapter: ClientAdapter = {
    isCluster,
    events: client,
    primaryOf: (slot) => client.slots?.[slot]?.master.address,
    hasTimeout: false,
    mayBeStuck: () => client.isOpen,
    // Version 4 sends a cluster's scripts to any node, unless it is told the key.
    run:
      isCluster && isVersion4
        ? runByKey
        : (command, call) =>
            commands[command === 'eval' ? 'eval' : 'evalSha'](textOf(command, call), {
              keys: call.keys,
              arguments: call.args,
            }),
    scan: (slot, cursor, pattern, count) =>
      askPrimary(slot, ['SCAN', cursor, 'MATCH', pattern, 'COUNT', `${count}`]),
    mget: (slot, names) => askPrimary(slot, ['MGET', ...names]),
    duplicate() {
      const spare = client.duplicate?.().on('error', ignore);
      // A pool has no duplicate, but it sends each command on a connection that is not busy.
      if (spare === undefined) return { ...adapter, connect: async () => {}, close: ignore };
      const close = async (): Reply => (spare.destroy ? spare.destroy() : spare.disconnect());
      return {
        ...nodeRedis(spare),
        async connect(database) {
          spare.unref?.();
          await spare.connect();
          if (database > 0) await promising(spare).select(database);
        },
        close: () => void close().catch(ignore),
      };
    },
  };
  return adapter;
}
