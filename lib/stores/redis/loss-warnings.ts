import type { Counter } from '../../counters/counter';
import { show, warn, type WarningCode } from '../../support/errors';
import { MAX_TTL_MS } from './batch-script';
import type { Layout } from './layout';
import { serverInfo } from './server-info';
import { partitionOf } from './tags';

/** Warns once of each way in which the server's settings would lose counts that customers are billed by. */
export class LossWarnings {
  /** Whether the server has been asked about a count with a TTL, and about one without. */
  private readonly asked = new Set<boolean>();
  private readonly given = new Set<WarningCode>();

  check(layout: Layout, counters: readonly Counter[], nowMs: number): void {
    for (const counter of counters) {
      if (counter.period?.limit === undefined) continue;
      const hasTtl = counter.window.expiresMs - nowMs <= MAX_TTL_MS;
      if (this.asked.has(hasTtl)) continue;
      this.asked.add(hasTtl);
      this.ask(layout, counter, hasTtl).catch(() => this.asked.delete(hasTtl));
    }
  }

  private async ask(layout: Layout, counter: Counter, hasTtl: boolean): Promise<void> {
    const key = `${layout.prefixOf(partitionOf(counter))}v1:info`;
    const field = (section: string, name: string): Promise<string> =>
      serverInfo(layout.connection, key, section, name);
    const [maxMemory, policy, hasAof, replicas] = await Promise.all([
      field('memory', 'maxmemory'),
      field('memory', 'maxmemory_policy'),
      field('persistence', 'aof_enabled'),
      field('replication', 'connected_slaves'),
    ]);
    const evicts = policy.startsWith('allkeys') || (hasTtl && policy.startsWith('volatile'));
    if (evicts && maxMemory !== '0') {
      this.warnOnce(
        'QUOTAGATE_STORE_EVICTS',
        `Redis has maxmemory-policy ${show(policy)}, so it may delete billed usage when it is full; set it to noeviction`,
      );
    }
    if (hasAof === '0' && replicas === '0') {
      this.warnOnce(
        'QUOTAGATE_STORE_NOT_DURABLE',
        'Redis has no append-only file and no replica, so a crash loses all billed usage since its last snapshot; set appendonly to yes',
      );
    }
  }

  private warnOnce(code: WarningCode, message: string): void {
    if (!this.given.has(code)) warn(code, `${message}, or keep these limits in another store`);
    this.given.add(code);
  }
}
