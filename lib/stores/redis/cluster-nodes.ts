import type { RedisConnection } from './connection';
import { DO_NOTHING } from './script';
import { slotOf } from './tags';

/** Well before the gate gives a call up. */
const SLOW_MS = 100;

/**
 * Tells the gate which tags share a node, so that it takes them all as down when one falls silent. But
 * a client may hold back the calls of a migrating hash slot while its node is well. So when a call is
 * slow, the node is asked something that no migration holds up.
 */
export class ClusterNodes {
  /** The tags that have a slow call on a node that answers. */
  private readonly slowAlone = new Set<number>();
  private readonly pings = new Map<string | undefined, Promise<unknown>>();

  constructor(
    private readonly connection: RedisConnection,
    private readonly prefix: string,
  ) {}

  serverOf(tag: number): string | undefined {
    return this.slowAlone.has(tag) ? undefined : this.primaryOf(tag);
  }

  /** The connection, as one tag's queue uses it. */
  connectionFor(tag: number): Pick<RedisConnection, 'run'> {
    return { run: (call, isNew) => this.watch(tag, this.connection.run(call, isNew)) };
  }

  private watch(tag: number, reply: Promise<unknown>): Promise<unknown> {
    let isWaiting = true;
    const noteAnswer = (): unknown => isWaiting && this.slowAlone.add(tag);
    const timer = setTimeout(() => this.ping(tag).then(noteAnswer, () => {}), SLOW_MS).unref();
    const end = (): void => {
      isWaiting = false;
      clearTimeout(timer);
      this.slowAlone.delete(tag);
    };
    reply.then(end, end);
    return reply;
  }

  private ping(tag: number): Promise<unknown> {
    const server = this.primaryOf(tag);
    const call = { script: DO_NOTHING, keys: [`${this.prefix}{${tag}}v1:ping`], args: [] };
    const ping =
      this.pings.get(server) ??
      this.connection.run(call, true).finally(() => this.pings.delete(server));
    this.pings.set(server, ping);
    return ping;
  }

  private primaryOf(tag: number): string | undefined {
    const { client, keyPrefix } = this.connection;
    return client.primaryOf(slotOf(`${keyPrefix}{${tag}}`));
  }
}
