import { createHash } from 'node:crypto';

/** Lua that runs on both 5.1, as Redis has it, and 5.4, where `%d` takes whole numbers only. */
export interface Script {
  readonly source: string;
  readonly sha: string;
  /** The commands that it runs besides those that counting needs, each with harmless arguments. */
  readonly extraCommands: readonly string[];
}

export interface ScriptCall {
  readonly script: Script;
  /** On a cluster, the first key picks the node. */
  readonly keys: string[];
  readonly args: string[];
  /** A late copy of it could undo a later call, so it is never sent on a second connection. */
  readonly isUnrepeatable?: boolean;
}

export type RunScript = (command: 'eval' | 'evalsha', call: ScriptCall) => Promise<unknown>;

export function script(source: string, extraCommands: readonly string[] = []): Script {
  return { source, sha: createHash('sha1').update(source).digest('hex'), extraCommands };
}

export const DO_NOTHING = script('return 0');

/** A reply that is a list. A client may be set to give numbers as text, or text as bytes. */
export function textsOf(reply: unknown): string[] {
  return (reply as unknown[]).map(String);
}
