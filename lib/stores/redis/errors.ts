import { asError } from '../../support/async';

/**
 * Tests for Redis's error codes. A code is the first word of an error, except that Redis 6 passes on
 * the error of a command in a script as `ERR ... -CODE ...`.
 */
function hasCode(...codes: string[]): (error: unknown) => boolean {
  const pattern = new RegExp(`(?:^| -)(?:${codes.join('|')})\\b`);
  return (error) => pattern.test(asError(error).message);
}

/** The server gave this error. A client's own errors have no code. */
export const isFromServer = hasCode('[A-Z]{3,}');
export const isDenial = hasCode('WRONGPASS', 'NOAUTH', 'NOPERM');
export const isScriptMissing = hasCode('NOSCRIPT');
export const isSlotMigrating = hasCode('TRYAGAIN');
export const isCrossSlot = hasCode('CROSSSLOT');
export const isMoved = hasCode('MOVED');
/** The server has given some of a command's keys to another, or is doing so. */
export const isElsewhere = hasCode('MOVED', 'ASK', 'TRYAGAIN');
export const isReplica = hasCode('READONLY');

/** The code of all errors that have none of their own, such as an ACL's refusal inside a script. */
export const isGeneric = hasCode('ERR');

/** The server takes no writes for now, from any user. */
export const UNWRITABLE_CODES = ['READONLY', 'OOM', 'MISCONF', 'NOREPLICAS', 'CLUSTERDOWN'];
export const isUnwritable = hasCode(...UNWRITABLE_CODES);
