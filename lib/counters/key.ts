import { digest, isPlainKey } from './counter';

/** A longer key is kept only as a hash. */
export const MAX_KEY_LENGTH = 100;
export const HASH_MARK = '#';

/** A key of bounded length. Keys that look like a hash are hashed too, so that none collide. */
export function boundedKey(key: string): string {
  const isPlain = key.length <= MAX_KEY_LENGTH && key[0] !== HASH_MARK;
  return isPlain ? key : HASH_MARK + digest(key);
}

/** The key as it follows a prefix. An unusual one is hashed alone, so that the prefix can still be read. */
export function prefixableKey(key: string): string {
  return isPlainKey(key) ? boundedKey(key) : HASH_MARK + digest(key);
}
