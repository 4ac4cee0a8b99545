// The script that counts. It runs a batch of operations, in order, as one atomic step, by the rules
// in lib/counters/. encoding.ts writes its arguments and reads its reply.
//
// KEYS     The batch's receipt, and then each key that the batch touches, once. Below, a `key` is a
//          position in this list, and a `name` is the text at that position.
// ARGV[1]  JSON: `[number, confirmed, terms, operations]`. Each further argument would cost a client
//          more time than this takes to decode.
//          `number` is the batch's, or 0 if it only reads. The receipt is known to have reached
//          `confirmed`. A term holds what counters have in common (see `TermExtras`).
//          `operations` is a flat list. Each has its kind, its number of counters, and three items
//          for each counter: its position in `terms`, its key, and its related keys or 0.
// Reply    Words with spaces between: the batch's number, and then for each operation its status,
//          followed by the position of the counter at fault or by what `apply` reports.
//
// A lone charge of one plain calendar counter has a shorter form, `[number, confirmed, cost, limit,
// lifetime]`. If it is charged, the reply is just the new count.
import { GRACE_MS } from '../../counters/counter';
import { STAMP_MARK } from '../../counters/period-record';
import { RECEIPT_LIFE_MS } from '../receipts';
import { script, type Script } from './script';

export const KINDS = { charge: 1, refund: 2, read: 3, reset: 4 } as const;
export const STATUS = { refused: 0, done: 1, overflow: 2, unreadable: 3, denied: 4 } as const;

/** The reply when the server has lost writes that were made under the batch's receipt. */
export const RECEIPT_BEHIND = 'behind';

/** A count that must outlive this, as a lifetime count does, gets no TTL, which would allow eviction. */
export const MAX_TTL_MS = 1e14;

/**
 * Batches are numbered one after another for at most this long. Within such a run a receipt can move
 * on by INCR, which is quicker than SET but adds nothing to its life.
 */
const RUN_MS = 60_000;
const NUMBERS_PER_RUN = 1e9;

/** @param nowMs By a monotonic clock that starts near 0. */
export function nextBatchNumber(last: number, nowMs: number): number {
  return Math.max(last + 1, Math.floor(nowMs / RUN_MS) * NUMBERS_PER_RUN);
}

/** A Lua table that starts empty is copied each time that it doubles. */
const ROOM_FOR_8 = '{ 0, 0, 0, 0, 0, 0, 0, 0 }';

const READ_AND_WRITE = `
local KEYS, call, tonumber, format = KEYS, redis.call, tonumber, string.format
local unpack, MAX_TTL = table.unpack or unpack, ${MAX_TTL_MS}

-- By key: the text that it holds, or is to hold. Lua can unpack only so many values at once.
local texts = call('MGET', unpack(KEYS, 1, math.min(#KEYS, 4000)))
for key = 4001, #KEYS do texts[key] = call('MGET', KEYS[key])[1] end

-- Sets a value, and makes its life longer but never shorter. Gives the life that it then has.
-- A count is given as its value before and after, and then needs no text. INCR only saves time, so
-- SET stands in if it fails.
local function write(name, text, lifetime, before, after)
  if lifetime > MAX_TTL then
    call('SET', name, text or format('%d', after))
    return lifetime
  end
  local ttl = before == 0 and 0 or call('PTTL', name)
  if ttl < lifetime or not (before and after == before + 1 and redis.pcall('INCR', name) == after) then
    ttl = math.max(ttl, lifetime)
    call('SET', name, text or format('%d', after), 'PX', format('%d', ttl))
  end
  return ttl
end`;

/** A receipt holds the reply of its last batch, or after a lone charge only that batch's number. */
const CHECK_RECEIPT = `
local function numberIn(receipt)
  return receipt and tonumber(receipt:match('^%d+')) or 0
end

local request = cjson.decode(ARGV[1])
local number, bareNumber = request[1], tonumber(texts[1])
local lastNumber = bareNumber or numberIn(texts[1])
if number > 0 and lastNumber >= number then
  -- The batch has run before. If a later one has run too, nobody is waiting for this reply.
  return bareNumber and tonumber(texts[2] or 0) or texts[1]
end
if lastNumber < request[2] then return '${RECEIPT_BEHIND}' end`;

/** A lone charge that fits is a quiet app's every call. This shortcut takes less than half the time. */
const READ_ARGUMENTS = `
local terms, operations = request[3], request[4]
if request[5] then
  local cost, limit, lifetime = request[3], request[4], request[5]
  local count = tonumber(texts[2] or 0)
  if count and count + cost <= limit then
    if not (bareNumber == number - 1 and redis.pcall('INCR', KEYS[1]) == number) then
      call('SET', KEYS[1], format('%d', number), 'PX', '${RECEIPT_LIFE_MS + RUN_MS}')
    end
    write(KEYS[2], nil, lifetime, count, count + cost)
    return count + cost
  end
  terms = { { cost = cost, limit = limit, lifetime = lifetime } }
  operations = { ${KINDS.charge}, 1, 1, 2, 0 }
end

local CHARGE, REFUND, RESET = ${KINDS.charge}, ${KINDS.refund}, ${KINDS.reset}
local REFUSED, DONE, OVERFLOW = '${STATUS.refused}', '${STATUS.done}', '${STATUS.overflow}'
local UNREADABLE, DENIED = '${STATUS.unreadable}', '${STATUS.denied}'
-- Positions in a counter's related keys.
local PREVIOUS, HOLDS, RECORD = 1, 2, 3
local INFINITY, max, min = math.huge, math.max, math.min`;

/** Strings change in these tables first, and `WRITE_CHANGES` writes each of them once. */
const COUNTS = `
-- By key: its text as a number (false if it is none), the same before the batch, and how long the
-- new text must live (0 if nothing is to be written).
local counts, countsBefore, lifetimes = ${ROOM_FOR_8}, ${ROOM_FOR_8}, ${ROOM_FOR_8}
for key = 1, #KEYS do
  local count = not texts[key] and 0 or tonumber(texts[key]) or false
  counts[key], countsBefore[key], lifetimes[key] = count, count, 0
end

-- By a count's key: the key of its period record.
local recordOf = {}

local function delete(key)
  call('DEL', KEYS[key])
  texts[key], counts[key], lifetimes[key] = false, 0, 0
end`;

const SMOOTH_LIMITS = `
local function slidingUsed(key, previous, term)
  if not (counts[key] and counts[previous]) then return end
  local share = (counts[previous] + 0.0) * term.left / term.length -- In 5.4, integers overflow.
  return counts[key] + max(0, math.ceil(share) - 1)
end

-- Gives the level, the rate and the time of a bucket as it stands now. If the clock has stepped back
-- from it, also gives the rate at which it was stored.
local function bucket(key, term)
  local now = term.now
  if not texts[key] then return 0, term.refill, now end
  local level, refill, since = texts[key]:match('^(%S+) (%S+) (%S+)$')
  level, refill, since = tonumber(level), tonumber(refill), tonumber(since)
  if not (level and refill and since) then return end
  local faster = max(refill, term.refill) + 0.0
  if since > now + ${GRACE_MS} then return level, faster, now, refill end
  return max(0, level - max(0, now - since) * faster), faster, max(since, now)
end

local function addTokens(key, term, amount)
  local level, refill, since, steppedBack = bucket(key, term)
  local change = math.floor(math.abs(amount + 0.0) * term.length + 0.5)
  if amount > 0 then level, refill = level + change, term.refill
  elseif amount < 0 then level = level - change
  elseif steppedBack then refill = steppedBack
  else return end
  if level <= 0 then return delete(key) end
  texts[key], counts[key] = format('%.17g %.17g %d', level, refill, since), false
  lifetimes[key] = min(since - term.now + math.ceil(level / refill) + ${GRACE_MS}, MAX_TTL)
end`;

/**
 * Slots and holds are both sorted sets of holders, scored by the ends of their leases. A set of holds
 * also has the members `<holder> weight` and ` total`. Their scores are negated, which keeps them
 * apart from the ends, and the total saves adding the weights up. Sets are written at once.
 */
const LEASES = `
local function leaseEnd(name, holder)
  return tonumber(call('ZSCORE', name, holder)) or 0
end

local function extendLease(name, holder, now, length)
  call('ZADD', name, format('%d', max(leaseEnd(name, holder), now + length)), holder)
  local lifetime = length + ${GRACE_MS}
  if call('PTTL', name) < lifetime then call('PEXPIRE', name, format('%d', lifetime)) end
end

local function slotsTaken(name, term)
  return tonumber(redis.pcall('ZCOUNT', name, format('(%d', term.now), '+inf'))
end

local function changeSlot(name, term, amount)
  if amount < 0 then return call('ZREM', name, term.holder) end
  extendLease(name, term.holder, term.now, term.length)
  call('ZREMRANGEBYSCORE', name, '-inf', format('%d', term.now))
end

local function weightOf(name, holder)
  return 0 - (tonumber(call('ZSCORE', name, holder .. ' weight')) or 0)
end

local function setTotal(name, total)
  if total > 0 then call('ZADD', name, format('%d', -total), ' total')
  else call('ZREM', name, ' total') end
end

-- Gives the weight that other requests hold, and this request's own; or nothing, and a status.
-- Only a request with a holder removes the holds that have lapsed.
local function readHolds(name, term)
  local holder, total = term.hold.holder, redis.pcall('ZSCORE', name, ' total')
  if type(total) == 'table' then return nil, UNREADABLE end
  if not (total or holder) then return 0, 0 end
  local lapsed = redis.pcall('ZRANGEBYSCORE', name, '(0', format('%d', term.now))
  if lapsed.err then return nil, DENIED end
  total = 0 - tonumber(total or 0)
  for _, gone in ipairs(lapsed) do
    total = total - weightOf(name, gone)
    if holder then call('ZREM', name, gone, gone .. ' weight') end
  end
  if not holder then return total, 0 end
  if lapsed[1] then setTotal(name, total) end
  local own = weightOf(name, holder)
  return total - own, own
end

local function setHold(name, term, weight, others)
  local holder = term.hold.holder
  if weight > 0 then
    extendLease(name, holder, term.now, term.hold.length)
    call('ZADD', name, format('%d', -weight), holder .. ' weight')
  else
    call('ZREM', name, holder, holder .. ' weight')
  end
  setTotal(name, others + weight)
end`;

/** counters/period-record.ts. A term's `period` is the text of a record with the limit in force. */
const PERIOD_RECORDS = `
-- By a record's key: whether it has a new text.
local isRewritten, stampsMade = {}, 0

-- A record's limit, start and end, as one word. The end has the stamp.
local function recordFields(text)
  return text and text:match('^%[([^,]+,[^,]+,[^,%]]+)')
end

-- Gives nothing unless the record is a billed one.
local function recordLimit(text)
  local limit = text and tonumber(text:match('^%[([^,]+),'))
  return limit == -2 and INFINITY or limit ~= -1 and limit
end

-- No two batches have both the same receipt and the same number.
local function stamped(text)
  stampsMade = stampsMade + 1
  local hash = redis.sha1hex(format('%s %d %d', KEYS[1], number, stampsMade))
  local fields, stamp = recordFields(text), 1 + tonumber(hash:sub(1, 7), 16)
  return format('[%s${STAMP_MARK}%d', fields, stamp) .. text:sub(#fields + 2)
end

local function recordAfterCharge(kept, term, used, cost)
  local limit = recordLimit(term.period)
  if not limit then return kept or term.period end
  local before = used > 0 and recordLimit(kept) -- A record may have outlived its count.
  local over = max(0, used - (before or limit))
  local room = max(0, limit - (used - over))
  over = min(max(over, term.cap or 0), over + max(0, cost - room))
  local included = over > 0 and used + cost - over or max(limit, used + cost)
  if included == before then return kept end
  local text = before and kept or stamped(term.period)
  return format('[%.17g', included == INFINITY and -2 or included) .. text:match(',.*')
end

local function wasReset(kept, term)
  if not kept then return true end
  local stamp = kept:match('^[^"]*%${STAMP_MARK}(%d+)')
  return stamp and tonumber(stamp) ~= term.stamp
end

-- Called once the count has changed.
local function changeRecord(key, record, term, kind, amount)
  recordOf[key] = record
  if amount > 0 then
    local text = recordAfterCharge(texts[record], term, (counts[key] or amount) - amount, amount)
    if text ~= texts[record] then texts[record], isRewritten[record] = text, true end
  elseif kind == REFUND and texts[record] and not texts[key] then
    delete(record)
  end
end

local function writeRecord(record, lifetime)
  if not texts[record] then return end
  if isRewritten[record] or lifetime <= MAX_TTL and call('PTTL', KEYS[record]) < lifetime then
    write(KEYS[record], texts[record], lifetime)
  end
end`;

/** Picks the right function above for a sliding limit, a token bucket or a concurrency limit. */
const OTHER_ALGORITHMS = `
-- How much of the limit is taken, or nothing if the key cannot be read.
local function usedOf(term, key, related)
  if term.algorithm == 'sliding' then return slidingUsed(key, related[PREVIOUS], term) end
  if term.algorithm == 'token-bucket' then
    local level = bucket(key, term)
    return level and math.ceil(level / term.length)
  end
  local count = slotsTaken(KEYS[key], term)
  -- A request that has its slot may always renew it.
  if count and term.cost > 0 and leaseEnd(KEYS[key], term.holder) > term.now then return -INFINITY end
  return count
end

local function tallyOf(term, key, related)
  local algorithm = term.algorithm
  if algorithm == 'token-bucket' then return format('%.17g %.17g %d', bucket(key, term)) end
  if algorithm == 'concurrent' then return slotsTaken(KEYS[key], term) end
  return (texts[key] or '0') .. ' ' .. (texts[related[PREVIOUS]] or '0')
end

local function addToOther(term, key, kind, amount)
  if term.algorithm == 'concurrent' then
    if amount ~= 0 then changeSlot(KEYS[key], term, amount) end
  elseif kind == CHARGE or amount ~= 0 then
    addTokens(key, term, amount)
  end
end`;

/** `planCharge` in counters/charge-rules.ts. Other kinds of operation use it to check and read their keys. */
const PLAN = `
-- By a counter's position in its operation, if it is in a chain or has a hold: what it gains, the
-- weight that the request is to hold, the weight that it holds now, and the weight that others hold.
local shares = {}

-- Gives the status, and the position of the counter at fault if there is one.
local function plan(kind, at, size)
  local cost, weight, free, lacking, isRefused, overflowing = 0, 0, 0, 0, false, nil
  for i = 1, size do
    local term, key, related = terms[operations[at]], operations[at + 1], operations[at + 2]
    at = at + 3
    local used, limit, gain = counts[key], term.limit, term.cost
    if term.algorithm then used = usedOf(term, key, related) end
    if not used then return UNREADABLE, i end
    local room = not limit and INFINITY or used < limit and limit - used or 0

    if term.isChained or term.hold then
      local spills, others, own = term.spills, 0, 0
      if term.hold then
        others, own = readHolds(KEYS[related[HOLDS]], term)
        if not others then return own, i end
        weight = weight + term.hold.weight
      end
      if term.cost > 0 or term.hold and term.hold.weight > 0 then free = lacking end
      cost = cost + term.cost
      gain = spills and min(cost, room) or cost
      local spare = room - gain - others
      local held = spills and min(weight, max(0, free + spare)) or weight
      shares[i] = { gain = gain, held = held, own = own, others = others }
      cost, weight = cost - gain, weight - held
      free, lacking = free + (spare - held), min(0, lacking + spare - held)
      if not spills then isRefused, free, lacking = isRefused or free < 0, 0, 0 end
      if others + held > ${Number.MAX_SAFE_INTEGER} then overflowing = overflowing or i end
    elseif gain > room then
      isRefused = true
    end
    if not limit and used + gain > ${Number.MAX_SAFE_INTEGER} then overflowing = overflowing or i end
  end
  if kind ~= CHARGE then return DONE end
  if isRefused then return REFUSED end
  return overflowing and OVERFLOW or DONE, overflowing
end`;

/** `applyCharge`, `applyRefund` and `readingOf` in counters/charge-rules.ts. */
const APPLY = `
local reply, replied = ${ROOM_FOR_8}, 1
reply[1] = format('%d', number)
local function say(word)
  replied = replied + 1
  reply[replied] = word
end

-- A missing receipt proves nothing on a server that has evicted keys. A server that has just been
-- promoted or restarted has evicted none.
local function isChargeLost(receipt, chargeNumber)
  if numberIn(receipt) >= chargeNumber then return false end
  local stats = not receipt and redis.pcall('INFO', 'stats')
  return not (type(stats) == 'string' and stats:find('evicted_keys:[1-9]'))
end

-- For each counter of a charge or a read, the reply has its tally, and then whichever it has of:
-- the reserved room, the period record, its share of its chain's cost. For each counter of a refund
-- that has a receipt, it has whether that charge is lost.
local function apply(kind, isCharged, at, size)
  for i = 1, size do
    local term, key, related = terms[operations[at]], operations[at + 1], operations[at + 2]
    at = at + 3
    local algorithm, share, amount = term.algorithm, (term.isChained or term.hold) and shares[i], 0
    if isCharged then
      amount = share and share.gain or term.cost
    elseif kind == REFUND then
      local isLost = term.receipt and isChargeLost(texts[term.receipt], term.number)
      if term.receipt then say(isLost and '1' or '0') end
      local isGone = isLost or term.stamp and wasReset(texts[related[RECORD]], term)
      if not isGone then amount = -term.cost end
    end

    if algorithm and algorithm ~= 'sliding' then
      addToOther(term, key, kind, amount)
    -- A count that has a TTL, and should have none, loses it even to a charge that adds nothing.
    elseif amount ~= 0 or kind == CHARGE and term.lifetime > MAX_TTL and texts[key] then
      local count = counts[key] + amount
      if count > 0 then
        texts[key], counts[key] = format('%d', count), count
        if term.lifetime > lifetimes[key] then lifetimes[key] = term.lifetime end
      else
        delete(key)
      end
    end

    if kind ~= REFUND then say(algorithm and tallyOf(term, key, related) or texts[key] or '0') end
    if term.hold then
      if term.hold.holder and (isCharged or kind == REFUND) then
        share.own = isCharged and share.held or 0
        setHold(KEYS[related[HOLDS]], term, share.own, share.others)
      end
      if kind ~= REFUND then say(format('%d', share.others + share.own)) end
    end
    if term.period then
      changeRecord(key, related[RECORD], term, kind, amount)
      if kind ~= REFUND then say(recordFields(texts[related[RECORD]]) or '-') end
    end
    if share and term.isChained and kind ~= REFUND then say(format('%d', amount)) end
  end
end`;

const RUN_OPERATIONS = `
local at, last = 1, #operations
while at <= last do
  local kind, size = operations[at], operations[at + 1]
  if kind == RESET then
    say(DONE)
    for i = at + 2, at + 3 * size, 3 do
      delete(operations[i + 1])
      if terms[operations[i]].period then delete(operations[i + 2][RECORD]) end
    end
  else
    local status, culprit = plan(kind, at + 2, size)
    say(status)
    if culprit then say(culprit - 1)
    else apply(kind, kind == CHARGE and status == DONE, at + 2, size) end
  end
  at = at + 2 + 3 * size
end`;

/** The receipt goes first, so a lack of memory or of permission stops the script before any count. */
const WRITE_CHANGES = `
reply = table.concat(reply, ' ', 1, replied)
if number > 0 then call('SET', KEYS[1], reply, 'PX', '${RECEIPT_LIFE_MS}') end
for key = 2, #KEYS do
  if lifetimes[key] > 0 then
    local lifetime = write(KEYS[key], texts[key], lifetimes[key], countsBefore[key], counts[key])
    if recordOf[key] then writeRecord(recordOf[key], lifetime) end
  end
end
return reply`;

function scriptWith(...optionalParts: string[]): Script {
  const start = [READ_AND_WRITE, CHECK_RECEIPT, READ_ARGUMENTS, COUNTS];
  const end = [PLAN, APPLY, RUN_OPERATIONS, WRITE_CHANGES];
  return script([...start, ...optionalParts, ...end].join('\n'));
}

export const BATCH = scriptWith(SMOOTH_LIMITS, LEASES, PERIOD_RECORDS, OTHER_ALGORITHMS);

/** Lua makes every function afresh on each call. This leaves out those that plain counts never call. */
export const PLAIN_BATCH = scriptWith();
