import { randomUUID } from 'node:crypto';
import { MAX_OVERRIDES, type StoredOverrideChange, type StoredOverrides } from '../store';
import type { Layout } from './layout';
import { script, textsOf } from './script';
import { tagOf } from './tags';

/** Both scripts have these KEYS: the version, a hash of the texts, and a sorted set of the ends. */
function keysOf(layout: Layout, gate: string): string[] {
  const stem = `${layout.prefixOf(tagOf(gate))}v1:overrides:${encodeURIComponent(gate)}`;
  return [`${stem}!version`, `${stem}!texts`, `${stem}!ends`];
}

/**
 * ARGV: a new version, the time, the id, the end, and the text unless the override is to be removed.
 * Reply: 0 if there is no room, and otherwise 1.
 */
const WRITE = script(
  `
local call, texts, ends = redis.call, KEYS[2], KEYS[3]
local version, now, id, untilMs, text = ARGV[1], ARGV[2], ARGV[3], ARGV[4], ARGV[5]
local function remove(id)
  call('HDEL', texts, id)
  call('ZREM', ends, id)
end

local ended = call('ZRANGEBYSCORE', ends, '-inf', now)
local isInForce = tonumber(call('ZSCORE', ends, id) or now) > tonumber(now)
if text and not isInForce and call('ZCOUNT', ends, '(' .. now, '+inf') >= ${MAX_OVERRIDES} then
  return 0
end
call('SET', KEYS[1], version)
for _, gone in ipairs(ended) do remove(gone) end
if text then
  call('HSET', texts, id, text)
  call('ZADD', ends, untilMs, id)
else
  remove(id)
end
return 1
`,
  ['ZRANGEBYSCORE 0 0', 'HSET none none', 'HDEL none'],
);

/** ARGV: the version that is known. Reply: the version, and the texts if it is another. */
const READ = script(
  `
local version = redis.call('MGET', KEYS[1])[1] or 'none'
if version == ARGV[1] then return { version } end
return { version, redis.call('HVALS', KEYS[2]) }
`,
  ['HVALS'],
);

export async function writeOverride(
  layout: Layout,
  gate: string,
  { id, text, untilMs }: StoredOverrideChange,
  nowMs: number,
): Promise<boolean> {
  const args = [randomUUID(), `${nowMs}`, id, `${Math.min(untilMs, Number.MAX_SAFE_INTEGER)}`];
  if (text !== undefined) args.push(text);
  const call = { script: WRITE, keys: keysOf(layout, gate), args, isUnrepeatable: true };
  return String(await layout.connection.run(call)) === '1';
}

export async function readOverrides(
  layout: Layout,
  gate: string,
  knownVersion = '',
): Promise<StoredOverrides> {
  const call = { script: READ, keys: keysOf(layout, gate), args: [knownVersion] };
  const [version, texts] = (await layout.connection.run(call)) as unknown[];
  return { version: String(version), texts: texts ? textsOf(texts) : undefined };
}
