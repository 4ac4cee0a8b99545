import { createHash } from 'node:crypto';
import { GRACE_MS } from '../../counters/counter';
import { RECEIPT_LIFE_MS } from '../receipts';

export interface Script {
  readonly source: string;
  readonly sha: string;
}

function script(source: string): Script {
  return { source, sha: createHash('sha1').update(source).digest('hex') };
}

export const KINDS = { charge: 1, refund: 2, read: 3, reset: 4 } as const;
export const ALGORITHMS = { calendar: 1, sliding: 2, 'token-bucket': 3, concurrent: 4 } as const;
export const STATUS = { refused: 0, done: 1, overflow: 2, unreadable: 3 } as const;

/**
 * Runs a batch of operations, in order, as one atomic step. It follows counters/algorithms.ts.
 *
 * KEYS: the receipt, then each counter's key (and for a sliding one, the window before).
 * ARGV[1]: the call's number, or 0 if it only reads.
 * ARGV[2]: JSON `[terms, operations]`.
 *   `terms` lists what counters have in common: `[algorithm, cost, limit, lifetime]`, with a limit
 *   of -1 for none, and unless it is a calendar's, `[nowMs, ms left in the window, its length,
 *   refill, holder]` as well.
 *   `operations` is flat: a kind, the number of counters, and each one's place in `terms`.
 * Reply: numbers with spaces between. The call's number; then for each operation its status, and
 *   either the place of the counter at fault or, for a charge or a read, each counter's tally.
 *
 * The receipt holds the reply, so a resent call changes nothing. Counts are written last, and all
 * by SET, so a lack of memory or of permission stops the script before the first of them.
 */
export const BATCH = script(`
local KEYS, call, tonumber, format = KEYS, redis.call, tonumber, string.format
local CHARGE, REFUND, READ, RESET = 1, 2, 3, 4
local CALENDAR, SLIDING, BUCKET, SLOTS = 1, 2, 3, 4
local REFUSED, DONE, OVERFLOW, UNREADABLE = '0', '1', '2', '3'
local ALGORITHM, COST, LIMIT, LIFETIME, NOW, LEFT, LENGTH, REFILL, HOLDER = 1, 2, 3, 4, 5, 6, 7, 8, 9

local stored = call('MGET', unpack(KEYS, 1, math.min(#KEYS, 4000)))
for i = 4001, #KEYS do stored[i] = call('MGET', KEYS[i])[1] end
local number = tonumber(ARGV[1])
if number > 0 and stored[1] and tonumber(stored[1]:match('^%d+')) >= number then return stored[1] end

local terms, operations = unpack(cjson.decode(ARGV[2]))
-- By key: the text that it is to hold ('0' once deleted), and for how long at least.
local texts, lifetimes = {}, {}

local function textAt(at) return texts[KEYS[at]] or stored[at] or '0' end

local function put(key, text, lifetime)
  if text == '0' then
    call('DEL', key)
    texts[key], lifetimes[key] = text, nil
  else
    texts[key], lifetimes[key] = text, math.max(lifetime, lifetimes[key] or 1)
  end
end

-- As it stands now; and if the clock has stepped back from it, the rate at which it was stored.
local function bucket(at, term)
  local text, now = textAt(at), term[NOW]
  if text == '0' then return 0, term[REFILL], now end
  local level, refill, since = text:match('^(%S+) (%S+) (%S+)$')
  level, refill, since = tonumber(level), tonumber(refill), tonumber(since)
  if not (level and refill and since) then return end
  local faster = math.max(refill, term[REFILL])
  if since > now + ${GRACE_MS} then return level, faster, now, refill end
  return math.max(0, level - math.max(0, now - since) * faster), faster, math.max(since, now)
end

local function holders(at, term)
  return tonumber(redis.pcall('ZCOUNT', KEYS[at], format('(%d', term[NOW]), '+inf'))
end

-- For all but a calendar: how much of the limit is taken, or nil if the key cannot be read.
local function used(at, term)
  if term[ALGORITHM] == SLIDING then
    local count, previous = tonumber(textAt(at)), tonumber(textAt(at + 1))
    if not (count and previous) then return end
    return count + math.max(0, math.ceil(previous * term[LEFT] / term[LENGTH]) - 1)
  elseif term[ALGORITHM] == BUCKET then
    local level = bucket(at, term)
    return level and math.ceil(level / term[LENGTH])
  end
  local count = holders(at, term)
  local ends = count and term[COST] > 0 and call('ZSCORE', KEYS[at], term[HOLDER])
  -- A holder that has its slot may always renew it.
  return ends and tonumber(ends) > term[NOW] and -term[COST] or count
end

local function addTokens(at, term, sign)
  local level, refill, since, steppedBack = bucket(at, term)
  if sign * term[COST] ~= 0 then
    level = level + sign * math.floor(term[COST] * term[LENGTH] + 0.5)
    if sign > 0 then refill = term[REFILL] end
  elseif steppedBack then refill = steppedBack
  else return end
  local lifetime = math.min(since - term[NOW] + math.ceil(level / refill) + ${GRACE_MS}, 1e14)
  put(KEYS[at], level > 0 and format('%.17g %.17g %d', level, refill, since) or '0', lifetime)
end

local function addHolder(key, term, sign)
  if sign < 0 then return call('ZREM', key, term[HOLDER]) end
  local ends = tonumber(call('ZSCORE', key, term[HOLDER])) or 0
  call('ZADD', key, format('%d', math.max(ends, term[NOW] + term[LENGTH])), term[HOLDER])
  call('ZREMRANGEBYSCORE', key, '-inf', format('%d', term[NOW]))
  local lifetime = term[LENGTH] + ${GRACE_MS}
  if call('PTTL', key) < lifetime then call('PEXPIRE', key, format('%d', lifetime)) end
end

local reply, replied = { ARGV[1] }, 1
local place, firstKey = 1, 2
while place <= #operations do
  local kind, first, last = operations[place], place + 2, place + 1 + operations[place + 1]
  local status, culprit, at = DONE, nil, firstKey
  for i = first, last do
    local term, count = terms[operations[i]]
    if term[ALGORITHM] == CALENDAR then count = tonumber(texts[KEYS[at]] or stored[at] or 0)
    else count = used(at, term) end
    if not count then
      if kind ~= RESET then status, culprit = UNREADABLE, i - first end
    elseif kind == CHARGE and status ~= UNREADABLE then
      local sum, limit = count + term[COST], term[LIMIT]
      if limit >= 0 and sum > limit then status, culprit = REFUSED, nil
      elseif sum > ${Number.MAX_SAFE_INTEGER} and status == DONE then status, culprit = OVERFLOW, i - first end
    end
    at = at + (term[ALGORITHM] == SLIDING and 2 or 1)
  end
  replied = replied + 1
  reply[replied] = culprit and status .. ' ' .. culprit or status

  local sign = status ~= DONE and 0 or kind == CHARGE and 1 or kind == REFUND and -1 or 0
  if culprit then
  elseif kind == RESET then
    for i = firstKey, at - 1 do put(KEYS[i], '0') end
  else
    at = firstKey
    for i = first, last do
      local term = terms[operations[i]]
      local key, algorithm, amount = KEYS[at], term[ALGORITHM], sign * term[COST]
      local tally
      if algorithm <= SLIDING then
        tally = texts[key] or stored[at] or '0'
        if amount ~= 0 then
          local count = tally + amount
          tally = count > 0 and format('%d', count) or '0'
          put(key, tally, term[LIFETIME])
        end
        if algorithm == SLIDING then
          at = at + 1
          tally = tally .. ' ' .. textAt(at)
        end
      elseif algorithm == BUCKET then
        if kind == CHARGE or amount ~= 0 then addTokens(at, term, sign) end
        tally = format('%.17g %.17g %d', bucket(at, term))
      else
        if amount ~= 0 then addHolder(key, term, sign) end
        tally = holders(at, term)
      end
      if kind ~= REFUND then
        replied = replied + 1
        reply[replied] = tally
      end
      at = at + 1
    end
  end
  place, firstKey = last + 1, at
end

reply = table.concat(reply, ' ')
if number > 0 then call('SET', KEYS[1], reply, 'PX', '${RECEIPT_LIFE_MS}') end
for key, lifetime in pairs(lifetimes) do
  if call('PTTL', key) >= lifetime then call('SET', key, texts[key], 'KEEPTTL')
  else call('SET', key, texts[key], 'PX', format('%d', lifetime)) end
end
return reply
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
