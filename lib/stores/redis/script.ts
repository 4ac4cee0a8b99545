import { createHash } from 'node:crypto';
import { GRACE_MS } from '../../counters/counter';

/** How long Redis remembers a call, and so how long it is safe to send one again. */
export const CALL_MEMORY_MS = 3_600_000;

export const OPERATIONS = { charge: 1, refund: 2, read: 3, reset: 4 } as const;
export const ALGORITHMS = { calendar: 1, sliding: 2, 'token-bucket': 3 } as const;

/**
 * Runs a batch of operations, in order, as one atomic step. It follows counters/algorithms.ts.
 *
 * KEYS: the sender's call log, then each counter's key (and for a sliding one, the window before).
 * ARGV[1]: JSON `[call, oldestOpenCall, answeredCalls, terms, operations]`.
 *   `terms` lists what counters have in common: `[algorithm, cost, limit, refill, nowMs, ms left in
 *   the window, its length, lifetime]`, with a limit of -1 for none. Call numbers are text.
 *   `operations` is flat: a kind, the number of counters, and each one's place in `terms`.
 * Reply: a flat list of numbers. For a charge 1 or 0, and for a charge or a read each counter's tally.
 *
 * The call log keeps each reply until the sender has seen it, so a resent call changes nothing.
 */
export const SCRIPT = `
local call, oldestOpen, answered, terms, operations = unpack(cjson.decode(ARGV[1]))
local CHARGE, REFUND, READ, RESET = 1, 2, 3, 4
local CALENDAR, SLIDING, BUCKET = 1, 2, 3
local ALGORITHM, COST, LIMIT, REFILL, NOW, LEFT, LENGTH, LIFETIME = 1, 2, 3, 4, 5, 6, 7, 8
local KEYS, redis, tonumber, max = KEYS, redis, tonumber, math.max

local logged = redis.call('HMGET', KEYS[1], call, 'oldest')
if logged[1] then return cmsgpack.unpack(logged[1]) end
local oldest = tonumber(logged[2]) or 0
if tonumber(call) < oldest then return redis.error_reply('ERR quotagate: already answered') end

-- What each key held (a number, a bucket's text, or false), and what it is to hold.
local stored, values, lifetimes, reply, replied = {}, {}, {}, {}, 0
for from = 2, #KEYS, 1000 do
  local found = redis.call('MGET', unpack(KEYS, from, math.min(from + 999, #KEYS)))
  for i = 1, #found do
    local key, value = KEYS[from + i - 1], tonumber(found[i]) or found[i]
    stored[key], values[key] = value, value
  end
end

-- Lua's own conversion loses digits from the 15th.
local function text(number) return string.format(number < 1e15 and '%d' or '%.17g', number) end

local function bucket(key, term)
  local now = term[NOW]
  if not values[key] then return 0, term[REFILL], now end
  local level, refill, since = string.match(values[key], '(%S+) (%S+) (%S+)')
  refill, since = max(tonumber(refill), term[REFILL]), tonumber(since)
  return max(0, tonumber(level) - max(0, now - since) * refill), refill, max(since, now)
end

local function used(at, term)
  if term[ALGORITHM] == BUCKET then return math.ceil(bucket(KEYS[at], term) / term[LENGTH]) end
  local count = values[KEYS[at]] or 0
  if term[ALGORITHM] == CALENDAR then return count end
  return count + math.ceil((values[KEYS[at + 1]] or 0) * term[LEFT] / term[LENGTH])
end

local function add(key, term, sign)
  if term[ALGORITHM] ~= BUCKET then
    local count = (values[key] or 0) + sign * term[COST]
    values[key], lifetimes[key] = count > 0 and count, term[LIFETIME]
    return
  end
  local level, refill, since = bucket(key, term)
  level = level + sign * math.floor(term[COST] * term[LENGTH] + 0.5)
  if sign > 0 then refill = term[REFILL] end
  values[key] = level > 0 and text(level) .. ' ' .. text(refill) .. ' ' .. text(since)
  lifetimes[key] = math.min(since - term[NOW] + math.ceil(level / refill) + ${GRACE_MS}, 1e14)
end

local function report(at, term)
  if term[ALGORITHM] == BUCKET then
    local level, refill, since = bucket(KEYS[at], term)
    reply[replied + 1], reply[replied + 2], reply[replied + 3] = text(level), refill, since
  else
    reply[replied + 1] = values[KEYS[at]] or 0
    if term[ALGORITHM] == SLIDING then reply[replied + 2] = values[KEYS[at + 1]] or 0 end
  end
  replied = replied + term[ALGORITHM] -- Its number is also the length of its tally.
end

local place, firstKey = 1, 2
while place <= #operations do
  local kind, first, last = operations[place], place + 2, place + 1 + operations[place + 1]
  local sign = kind == CHARGE and 1 or kind == REFUND and -1 or 0
  if kind == CHARGE then
    local at = firstKey
    for i = first, last do
      local term = terms[operations[i]]
      if term[LIMIT] >= 0 and used(at, term) + term[COST] > term[LIMIT] then sign = 0 end
      at = at + (term[ALGORITHM] == SLIDING and 2 or 1)
    end
    replied = replied + 1
    reply[replied] = sign
  end
  for i = first, last do
    local term = terms[operations[i]]
    local lastKey = term[ALGORITHM] == SLIDING and firstKey + 1 or firstKey
    if sign ~= 0 and term[COST] > 0 then add(KEYS[firstKey], term, sign) end
    if kind == RESET then
      for at = firstKey, lastKey do values[KEYS[at]], lifetimes[KEYS[at]] = false, 0 end
    elseif kind ~= REFUND then
      report(firstKey, term)
    end
    firstKey = lastKey + 1
  end
  place = last + 1
end

-- Redis refuses a script that lacks memory only at its first write, so none is left half done.
redis.call('HSET', KEYS[1], call, cmsgpack.pack(reply), 'oldest', text(max(oldest, oldestOpen)))
if #answered > 0 then redis.call('HDEL', KEYS[1], unpack(answered)) end
redis.call('PEXPIRE', KEYS[1], '${CALL_MEMORY_MS}')
for key, lifetime in pairs(lifetimes) do
  local value, before = values[key], stored[key]
  if not value or lifetime <= 0 then
    redis.call('DEL', key)
  elseif type(value) == 'string' then
    redis.call('SET', key, value, 'PX', text(lifetime))
  elseif before and value == before + 1 and value < 1e15 then
    redis.call('INCR', key)
  else
    redis.call('SET', key, text(value), 'PX', text(lifetime))
  end
end
return reply
`;

export const SCRIPT_SHA = createHash('sha1').update(SCRIPT).digest('hex');
