import { statfsSync, statSync, type BigIntStats } from 'node:fs';
import { show } from '../../support/errors';
import { valuesOf, type SqliteDatabase, type SqliteStatement } from './driver';

/** The files are looked at after this long, or this many transactions. */
const CHECK_GAP_MS = 1000;
const CHECK_GAP_USES = 32;

/** Notices the faults of a database's files that SQLite does not report. */
export class OpenFiles {
  /** By path. No other file can get the inode of one that is open. */
  private readonly inodes = new Map<string, bigint>();
  private readonly listDatabases: SqliteStatement;
  /** Empty for a database in memory. */
  private readonly path: string;
  private readonly logPath: string;
  private dueMs = 0;
  private uses = 0;

  constructor(database: SqliteDatabase) {
    this.listDatabases = database.prepare('PRAGMA database_list');
    this.path = String(valuesOf(this.listDatabases.get())[2]);
    this.logPath = `${this.path}-wal`;
    this.watch(this.path);
  }

  /** node:sqlite can close a database and open it again, which ends its statements. */
  get wereClosed(): boolean {
    return unlessItFails(() => this.listDatabases.get()) === undefined;
  }

  /** The write-ahead log exists only from the first read in WAL mode. */
  watchLog(): void {
    this.watch(this.logPath);
  }

  /** Call it before each transaction. It is always true while there is a fault. */
  isCheckDue(): boolean {
    return ++this.uses % CHECK_GAP_USES === 0 || performance.now() >= this.dueMs;
  }

  check(): Error | undefined {
    const fault = this.findFault();
    this.dueMs = fault ? 0 : performance.now() + CHECK_GAP_MS;
    return fault ? new Error(fault) : undefined;
  }

  private findFault(): string | undefined {
    for (const [path, inode] of this.inodes) {
      const file = statOf(path);
      if (file === undefined) continue;
      // SQLite would go on writing to the file that it has open, which nobody can read again.
      if (file.ino !== inode) {
        return `${show(path)} was deleted or replaced while it was open. Stop every process that uses the database, and then start them again`;
      }
      // A log that took all of the disk could never be emptied, because the database may have to grow.
      if (path === this.logPath && file.size > freeBytesAt(path)) {
        return `the disk is nearly full, and ${show(path)} cannot be emptied. Another connection may be holding a read transaction open`;
      }
    }
    return undefined;
  }

  private watch(path: string): void {
    const inode = statOf(path)?.ino;
    if (inode && !this.inodes.has(path)) this.inodes.set(path, inode);
  }
}

/** A missing file has the inode 0. Gives nothing if this process may not look. */
function statOf(path: string): Pick<BigIntStats, 'ino' | 'size'> | undefined {
  const options = { bigint: true, throwIfNoEntry: false } as const;
  return unlessItFails(() => statSync(path, options) ?? { ino: 0n, size: 0n });
}

function freeBytesAt(path: string): number {
  const disk = unlessItFails(() => statfsSync(path));
  return disk?.blocks ? disk.bavail * disk.bsize : Infinity;
}

function unlessItFails<T>(look: () => T): T | undefined {
  try {
    return look();
  } catch {
    return undefined;
  }
}
