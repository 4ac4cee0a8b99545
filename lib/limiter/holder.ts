import { randomBytes } from 'node:crypto';

const PROCESS_ID = randomBytes(9).toString('base64url');
let lastHolder = 0;

/** A name for one lease, which no other process gives. */
export function newHolder(): string {
  return PROCESS_ID + (++lastHolder).toString(36);
}
