import type { RedisConnection } from './connection';
import { script } from './script';

const INFO = script(`
local info = redis.pcall('INFO', ARGV[1])
return type(info) == 'string' and info:match('%c' .. ARGV[2] .. ':(%C*)') or ''
`);

/**
 * One field of INFO, from the node that holds `key`. It is empty if the server does not tell. Managed
 * services allow INFO, but not CONFIG.
 */
export async function serverInfo(
  connection: RedisConnection,
  key: string,
  section: string,
  field: string,
): Promise<string> {
  return String(await connection.run({ script: INFO, keys: [key], args: [section, field] }, true));
}
