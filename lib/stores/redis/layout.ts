import { methodsOf } from '../operation';
import { rejectionOf } from '../rejection';
import { retryable } from '../retry';
import { clusterMethods } from './cluster';
import type { ClusterNodes } from './cluster-nodes';
import type { RedisConnection } from './connection';
import { isCrossSlot } from './errors';
import { DO_NOTHING } from './script';
import { scriptQueue, type CounterMethods } from './script-queue';

/** Where a store's keys are: on a cluster they carry hash tags, and on one server they do not. */
export interface Layout extends CounterMethods {
  readonly connection: RedisConnection;
  readonly prefix: string;
  readonly isTagged: boolean;
  /** What comes before an id in the keys of one tag. */
  prefixOf(tag: number): string;
}

function layoutOf(
  connection: RedisConnection,
  prefix: string,
  isTagged: boolean,
  nodes?: ClusterNodes,
): Layout {
  const prefixOf = (tag: number): string => (isTagged ? `${prefix}{${tag}}` : prefix);
  const methods = isTagged
    ? clusterMethods((tag) => scriptQueue(nodes?.connectionFor(tag) ?? connection, prefixOf(tag)))
    : serverMethods(connection, prefix);
  return { ...methods, connection, prefix, isTagged, prefixOf };
}

function serverMethods(connection: RedisConnection, prefix: string): CounterMethods {
  const queue = scriptQueue(connection, prefix);
  const { charge, refund, reset } = methodsOf(queue);
  const inspect: CounterMethods['inspect'] = (counters, nowMs) =>
    queue.add({ kind: 'read', counters, nowMs });
  return { charge, refund, reset, inspect };
}

/**
 * A plain client may lead to a cluster behind one address, which refuses a script whose keys are in
 * two hash slots. If the client's own `keyPrefix` has a hash tag, all keys share a slot and need none.
 */
async function findLayout(connection: RedisConnection, prefix: string): Promise<Layout> {
  const keys = [`${prefix}v1:slot:a`, `${prefix}v1:slot:b`];
  try {
    await connection.run({ script: DO_NOTHING, keys, args: [] }, true);
    return layoutOf(connection, prefix, false);
  } catch (error) {
    if (isCrossSlot(error)) return layoutOf(connection, prefix, true);
    throw error;
  }
}

/** Asks the server for the layout when it is first needed. */
export class LayoutFinder {
  private known: Layout | undefined;
  private finding: Promise<Layout> | undefined;

  /** @param nodes Given for a Cluster client, whose layout needs no asking. */
  constructor(
    private readonly connection: RedisConnection,
    private readonly prefix: string,
    nodes: ClusterNodes | undefined,
  ) {
    if (nodes) this.known = layoutOf(connection, prefix, true, nodes);
  }

  /** Runs `work` once the layout is known. Until then nothing is counted, so a failure offers a retry. */
  use<T>(work: (layout: Layout) => T | PromiseLike<T>): T | PromiseLike<T> {
    if (this.known) return work(this.known);
    this.finding ??= findLayout(this.connection, this.prefix);
    return this.finding.then(
      (layout) => work((this.known = layout)),
      (error: unknown) => {
        this.finding = undefined;
        throw rejectionOf(error) ? error : retryable(error, async () => this.use(work));
      },
    );
  }
}
