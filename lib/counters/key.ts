import { digest } from './counter';

const MAX_PLAIN_LENGTH = 100;
const HASH_MARK = '#';

/** A key of bounded length. Keys that look like a hash are hashed too, so that none collide. */
export function boundedKey(key: string): string {
  const isPlain = key.length <= MAX_PLAIN_LENGTH && key[0] !== HASH_MARK;
  return isPlain ? key : HASH_MARK + digest(key);
}
