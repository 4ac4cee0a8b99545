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
 *   `terms` lists what counters have in common: `[algorithm, cost, limit, refill, nowMs, startMs,
 *   endMs, expiresMs]`, with a limit of -1 for none.
 *   `operations` is flat: a kind, the number of counters, and each one's place in `terms`.
 * Reply: a flat JSON list. For a charge 1 or 0, and for a charge or a read each counter's tally.
 *
 * The call log keeps each reply until the sender has seen it, so a resent call changes nothing.
 */
export const SCRIPT = `
local call, oldestOpen, answered, terms, operations = unpack(cjson.decode(ARGV[1]))
local CHARGE, REFUND, READ, RESET = 1, 2, 3, 4
local CALENDAR, SLIDING, BUCKET = 1, 2, 3
local max, format = math.max, string.format

local logged = redis.call('HMGET', KEYS[1], call, 'oldest')
if logged[1] then return logged[1] end
local oldest = tonumber(logged[2]) or 0
if call < oldest then return redis.error_reply('ERR quotagate: this call was already answered') end

local values, lifetimes, reply = {}, {}, {}
for from = 2, #KEYS, 1000 do
  local found = redis.call('MGET', unpack(KEYS, from, math.min(from + 999, #KEYS)))
  for i = 1, #found do values[KEYS[from + i - 1]] = found[i] end
end

-- Lua's own conversion loses digits from the 15th.
local function text(number) return format(number < 1e15 and '%d' or '%.17g', number) end
local function say(number) reply[#reply + 1] = text(number) end

local function tally(at, term)
  local value, now = values[KEYS[at]], term[5]
  if term[1] == CALENDAR then return tonumber(value) or 0 end
  if term[1] == SLIDING then return tonumber(value) or 0, tonumber(values[KEYS[at + 1]]) or 0 end
  if not value then return 0, term[4], now end
  local level, refill, since = string.match(value, '(%S+) (%S+) (%S+)')
  refill, since = max(tonumber(refill), term[4]), tonumber(since)
  return max(0, tonumber(level) - max(0, now - since) * refill), refill, max(since, now)
end

local function fits(at, term)
  if term[3] < 0 then return true end
  local used, previous = tally(at, term)
  local length = term[7] - term[6]
  if term[1] == SLIDING then used = used + math.ceil(previous * (term[7] - term[5]) / length) end
  if term[1] == BUCKET then used = math.ceil(used / length) end
  return used + term[2] <= term[3]
end

local function write(key, value, lifetime)
  values[key], lifetimes[key] = value, lifetime
end

local function add(at, term, sign)
  if term[2] == 0 then return end
  local held, refill, since = tally(at, term)
  if term[1] ~= BUCKET then
    held = held + sign * term[2]
    return write(KEYS[at], held > 0 and held, term[8] - term[5])
  end
  held = held + sign * math.floor(term[2] * (term[7] - term[6]) + 0.5)
  if sign > 0 then refill = term[4] end
  local lifetime = since - term[5] + math.ceil(held / refill) + ${GRACE_MS}
  local value = held > 0 and text(held) .. ' ' .. text(refill) .. ' ' .. text(since)
  write(KEYS[at], value, math.min(lifetime, 1e14))
end

local place, firstKey = 1, 2
while place <= #operations do
  local kind, first, last = operations[place], place + 2, place + 1 + operations[place + 1]
  local charged = kind == CHARGE
  if charged then
    local at = firstKey
    for i = first, last do
      local term = terms[operations[i]]
      charged = charged and fits(at, term)
      at = at + (term[1] == SLIDING and 2 or 1)
    end
    reply[#reply + 1] = charged and '1' or '0'
  end
  for i = first, last do
    local term = terms[operations[i]]
    local width = term[1] == SLIDING and 2 or 1
    if charged then add(firstKey, term, 1) elseif kind == REFUND then add(firstKey, term, -1) end
    if kind == RESET then
      for at = firstKey, firstKey + width - 1 do write(KEYS[at], false, 0) end
    elseif kind ~= REFUND then
      local a, b, c = tally(firstKey, term)
      say(a)
      if b then say(b) end
      if c then say(c) end
    end
    firstKey = firstKey + width
  end
  place = last + 1
end

-- Redis refuses a script that lacks memory only at its first write, so none is left half done.
reply = '[' .. table.concat(reply, ',') .. ']'
redis.call('HSET', KEYS[1], call, reply, 'oldest', max(oldest, oldestOpen))
if #answered > 0 then redis.call('HDEL', KEYS[1], unpack(answered)) end
redis.call('PEXPIRE', KEYS[1], ${CALL_MEMORY_MS})
for key, lifetime in pairs(lifetimes) do
  local value = values[key]
  if value and lifetime > 0 then
    redis.call('SET', key, type(value) == 'number' and text(value) or value, 'PX', text(lifetime))
  else
    redis.call('DEL', key)
  end
end
return reply
`;

export const SCRIPT_SHA = createHash('sha1').update(SCRIPT).digest('hex');
