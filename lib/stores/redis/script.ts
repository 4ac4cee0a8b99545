import { createHash } from 'node:crypto';
import { GRACE_MS } from '../../counters/counter';
import { RECEIPT_LIFE_MS } from '../receipts';

export interface Script {
  readonly source: string;
  readonly sha: string;
}

export interface Call {
  readonly script: Script;
  readonly keys: string[];
  readonly args: string[];
}

function script(source: string): Script {
  return { source, sha: createHash('sha1').update(source).digest('hex') };
}

/**
 * Calls are numbered one after another for at most this long. Within such a run a receipt can move
 * on by INCR, which is quicker than SET but adds nothing to its life.
 */
const RUN_MS = 60_000;
const NUMBERS_PER_RUN = 1e9;

/** @param nowMs By a monotonic clock that starts near 0. */
export function nextCallNumber(last: number, nowMs: number): number {
  return Math.max(last + 1, Math.floor(nowMs / RUN_MS) * NUMBERS_PER_RUN);
}

export const KINDS = { charge: 1, refund: 2, read: 3, reset: 4 } as const;
export const ALGORITHMS = { calendar: 1, sliding: 2, 'token-bucket': 3, concurrent: 4 } as const;
export const STATUS = { refused: 0, done: 1, overflow: 2, unreadable: 3 } as const;

/**
 * Lua that sets a key, and makes its life longer but never shorter. INCR is only a quicker way, so
 * SET stands in if it fails.
 */
const write = (key: string, text: string, isOneMore: string, lifetime: string): string => `
local ttl = call('PTTL', ${key})
if ttl < ${lifetime} or not (${isOneMore} and type(redis.pcall('INCR', ${key})) == 'number') then
  call('SET', ${key}, ${text}, 'PX', string.format('%d', math.max(ttl, ${lifetime})))
end`;

/**
 * Runs a batch of operations, in order, as one atomic step. It follows lib/counters/.
 *
 * KEYS: the receipt, then each key that the batch touches, once.
 * ARGV[1]: the call's number, or 0 if it only reads.
 * ARGV[2]: JSON `[terms, operations]`.
 *   `terms` lists what counters have in common: `[algorithm, cost, limit, lifetime]`, with a limit
 *   of -1 for none, and unless it is a calendar's, `[nowMs, ms left in the window, its length,
 *   refill, holder]` as well.
 *   `operations` is flat: a kind, the number of counters, and for each its places in `terms` and in
 *   KEYS, and that of the window before (0 unless it is a sliding one).
 * Reply: numbers with spaces between. The call's number; then for each operation its status, and
 *   either the place of the counter at fault or, for a charge or a read, each counter's tally.
 *
 * The receipt holds the reply, so a resent call changes nothing. It is written by SET just before
 * the counts are, so a lack of memory or of permission stops the script before the first of them.
 */
export const BATCH = script(`
local KEYS, call, tonumber, format = KEYS, redis.call, tonumber, string.format
local CHARGE, REFUND, READ, RESET = 1, 2, 3, 4
local CALENDAR, SLIDING, BUCKET, SLOTS = 1, 2, 3, 4
local REFUSED, DONE, OVERFLOW, UNREADABLE = '0', '1', '2', '3'
local ALGORITHM, COST, LIMIT, LIFETIME, NOW, LEFT, LENGTH, REFILL, HOLDER = 1, 2, 3, 4, 5, 6, 7, 8, 9

-- By place in KEYS: the text that the key holds or is to hold, and that as a number.
local texts = call('MGET', unpack(KEYS, 1, math.min(#KEYS, 4000)))
for key = 4001, #KEYS do texts[key] = call('MGET', KEYS[key])[1] end
-- A receipt of a later call means that this one was answered long ago, and nobody is listening.
local lastCall = ARGV[1] ~= '0' and texts[1] and tonumber(texts[1]:match('^%d+'))
if lastCall and lastCall >= tonumber(ARGV[1]) then return texts[1] end

local terms, operations = unpack(cjson.decode(ARGV[2]))
local counts, before, lifetimes = {}, {}, {}
for key = 1, #KEYS do
  local count = tonumber(texts[key] or 0) or false
  counts[key], before[key], lifetimes[key] = count, count, 0
end

local function delete(key)
  call('DEL', KEYS[key])
  texts[key], counts[key], lifetimes[key] = false, 0, 0
end

-- As it stands now; and if the clock has stepped back from it, the rate at which it was stored.
local function bucket(key, term)
  local now = term[NOW]
  if not texts[key] then return 0, term[REFILL], now end
  local level, refill, since = texts[key]:match('^(%S+) (%S+) (%S+)$')
  level, refill, since = tonumber(level), tonumber(refill), tonumber(since)
  if not (level and refill and since) then return end
  local faster = math.max(refill, term[REFILL])
  if since > now + ${GRACE_MS} then return level, faster, now, refill end
  return math.max(0, level - math.max(0, now - since) * faster), faster, math.max(since, now)
end

local function holders(key, term)
  return tonumber(redis.pcall('ZCOUNT', KEYS[key], format('(%d', term[NOW]), '+inf'))
end

-- For all but a calendar: how much of the limit is taken, or nothing if the key cannot be read.
local function used(key, previous, term)
  if term[ALGORITHM] == SLIDING then
    if not (counts[key] and counts[previous]) then return end
    return counts[key] + math.max(0, math.ceil(counts[previous] * term[LEFT] / term[LENGTH]) - 1)
  elseif term[ALGORITHM] == BUCKET then
    local level = bucket(key, term)
    return level and math.ceil(level / term[LENGTH])
  end
  local count = holders(key, term)
  local ends = count and term[COST] > 0 and call('ZSCORE', KEYS[key], term[HOLDER])
  -- A holder that has its slot may always renew it.
  return ends and tonumber(ends) > term[NOW] and -term[COST] or count
end

local function addTokens(key, term, sign)
  local level, refill, since, steppedBack = bucket(key, term)
  if sign * term[COST] ~= 0 then
    level = level + sign * math.floor(term[COST] * term[LENGTH] + 0.5)
    if sign > 0 then refill = term[REFILL] end
  elseif steppedBack then refill = steppedBack
  else return end
  if level <= 0 then return delete(key) end
  texts[key], counts[key] = format('%.17g %.17g %d', level, refill, since), false
  lifetimes[key] = math.min(since - term[NOW] + math.ceil(level / refill) + ${GRACE_MS}, 1e14)
end

local function addHolder(name, term, sign)
  if sign < 0 then return call('ZREM', name, term[HOLDER]) end
  local ends = tonumber(call('ZSCORE', name, term[HOLDER])) or 0
  call('ZADD', name, format('%d', math.max(ends, term[NOW] + term[LENGTH])), term[HOLDER])
  call('ZREMRANGEBYSCORE', name, '-inf', format('%d', term[NOW]))
  local lifetime = term[LENGTH] + ${GRACE_MS}
  if call('PTTL', name) < lifetime then call('PEXPIRE', name, format('%d', lifetime)) end
end

local reply, replied, place, size = { ARGV[1] }, 1, 1, #operations
while place <= size do
  local kind, first = operations[place], place + 2
  place = first + 3 * operations[place + 1]
  local status, culprit = DONE
  for i = first, place - 1, 3 do
    local term, count = terms[operations[i]], counts[operations[i + 1]]
    if term[ALGORITHM] ~= CALENDAR then count = used(operations[i + 1], operations[i + 2], term) end
    if not count then
      if kind ~= RESET then status, culprit = UNREADABLE, (i - first) / 3 end
    elseif count + term[COST] > term[LIMIT] and kind == CHARGE then
      if term[LIMIT] >= 0 and status ~= UNREADABLE then
        status, culprit = REFUSED, nil
      elseif count + term[COST] > ${Number.MAX_SAFE_INTEGER} and status == DONE then
        status, culprit = OVERFLOW, (i - first) / 3
      end
    end
  end
  replied = replied + 1
  reply[replied] = culprit and status .. ' ' .. culprit or status

  if kind == RESET then
    for i = first, place - 1, 3 do
      delete(operations[i + 1])
      if operations[i + 2] > 0 then delete(operations[i + 2]) end
    end
  elseif not culprit then
    local sign = status == REFUSED and 0 or kind == CHARGE and 1 or kind == REFUND and -1 or 0
    for i = first, place - 1, 3 do
      local term, key, tally = terms[operations[i]], operations[i + 1]
      local algorithm, amount = term[ALGORITHM], sign * term[COST]
      if algorithm <= SLIDING then
        local count = counts[key] + amount
        if amount ~= 0 and count > 0 then
          texts[key], counts[key] = format('%d', count), count
          if term[LIFETIME] > lifetimes[key] then lifetimes[key] = term[LIFETIME] end
        elseif amount ~= 0 then
          delete(key)
        end
        tally = texts[key] or '0'
        if algorithm == SLIDING then tally = tally .. ' ' .. (texts[operations[i + 2]] or '0') end
      elseif algorithm == BUCKET then
        if kind == CHARGE or amount ~= 0 then addTokens(key, term, sign) end
        tally = format('%.17g %.17g %d', bucket(key, term))
      else
        if amount ~= 0 then addHolder(KEYS[key], term, sign) end
        tally = holders(key, term)
      end
      if kind ~= REFUND then
        replied = replied + 1
        reply[replied] = tally
      end
    end
  end
end

reply = table.concat(reply, ' ')
if ARGV[1] ~= '0' then call('SET', KEYS[1], reply, 'PX', '${RECEIPT_LIFE_MS}') end
for key = 2, #KEYS do
  if lifetimes[key] > 0 then
    ${write('KEYS[key]', 'texts[key]', 'before[key] and counts[key] == before[key] + 1', 'lifetimes[key]')}
  end
end
return reply
`);

/**
 * What `BATCH` does for one charge of one calendar counter, with a cost and a limit. That is a quiet
 * app's every call, and this takes less than half the time.
 *
 * KEYS: the receipt and the counter. ARGV: the call's number, the cost, the limit, the lifetime.
 * Reply: the count if it was charged, and then the receipt is just the call's number. Otherwise as
 *   from `BATCH`.
 */
export const SINGLE = script(`
local call = redis.call
local texts = call('MGET', KEYS[1], KEYS[2])
local receipt, count, number = texts[1], tonumber(texts[2] or 0), tonumber(ARGV[1])
local lastCall = tonumber(receipt)
if receipt and (lastCall or tonumber(receipt:match('^%d+'))) >= number then
  return lastCall and count or receipt
end
if not count then return ARGV[1] .. ' ${STATUS.unreadable} 0' end
local sum = count + ARGV[2]
if sum > tonumber(ARGV[3]) then
  local reply = ARGV[1] .. ' ${STATUS.refused} ' .. (texts[2] or '0')
  call('SET', KEYS[1], reply, 'PX', '${RECEIPT_LIFE_MS}')
  return reply
end
if not (lastCall == number - 1 and redis.pcall('INCR', KEYS[1]) == number) then
  call('SET', KEYS[1], ARGV[1], 'PX', '${RECEIPT_LIFE_MS + RUN_MS}')
end
${write('KEYS[2]', "string.format('%d', sum)", 'sum == count + 1', 'tonumber(ARGV[4])')}
return sum
`);

/** Uses every command that counting needs, on a key of its own, so that an ACL's gap shows at once. */
export const ACCESS_CHECK = script(`
local key = KEYS[1]
redis.call('SET', key, '', 'PX', '1000')
redis.call('MGET', key)
redis.call('PTTL', key)
redis.call('DEL', key)
redis.call('PEXPIRE', key, '1000')
redis.call('ZADD', key, 'XX', '0', '')
redis.call('ZSCORE', key, '')
redis.call('ZCOUNT', key, '0', '0')
redis.call('ZREM', key, '')
redis.call('ZREMRANGEBYSCORE', key, '0', '0')
`);

/** The server's time, in epoch ms. */
export const TIME = script(`
local time = redis.call('TIME')
return string.format('%d', time[1] * 1000 + time[2] / 1000)
`);
