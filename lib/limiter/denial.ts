import type { StoreDecision } from '../access/gate-store';
import { sum, type Chain, type Step } from './chain';
import { ceilingOf } from './counters';
import type { Decision, Denial, Shortage } from './decision';
import type { LimitResult } from './limit';
import { fallsToMs } from './results';

/** Why the store did not take `steps`. Of several chains without room, the one with the longest wait counts. */
export function denialOf(
  chains: readonly Chain[],
  steps: readonly Step[],
  stored: StoreDecision,
  nowMs: number,
): Denial {
  if (stored.isUnavailable) return { reason: 'unavailable', waitMs: 1000 };
  const duplicate = duplicateIn(chains);
  if (duplicate) return duplicate;
  const longest = longestShortage(chains, steps, nowMs);
  if (longest) return longest;
  if (!stored.full) {
    return {
      reason: 'exhausted',
      limit: chains[0].limit,
      entry: 0,
      cost: steps[0].total,
      waitMs: 0,
    };
  }
  const firstEndMs = Math.min(...chains.map(({ results }) => results[0].window.endMs));
  return { reason: 'unavailable', waitMs: Math.min(60_000, firstEndMs - nowMs) };
}

/** What would refuse chains that have just been read, if their figures are known. */
export function shortageNow(chains: readonly Chain[], nowMs: number): Shortage | undefined {
  const known = chains.filter(({ results }) => results.every(({ isKnown }) => isKnown));
  return longestShortage(
    known,
    known.map((chain) => chain.stepToMembers(nowMs)),
    nowMs,
  );
}

function longestShortage(
  chains: readonly Chain[],
  steps: readonly Step[],
  nowMs: number,
): Shortage | undefined {
  let longest: Shortage | undefined;
  chains.forEach(({ results, weights: held }, k) => {
    const { costs, total, weights } = steps[k];
    // What enters at a member can use only the room from there on.
    let cost = total + sum(weights);
    for (let entry = 0; entry < results.length && cost > 0; entry++) {
      const shortage = shortageOf(
        results.slice(entry),
        entry,
        cost,
        sum(held?.slice(entry)),
        nowMs,
      );
      if (shortage && shortage.waitMs >= (longest?.waitMs ?? 0)) longest = shortage;
      cost -= costs[entry] + (weights?.[entry] ?? 0);
    }
  });
  return longest;
}

/** A refusal that needs no store: the caller is blocked, or the cost would not fit even empty limits. */
export function certainDenial(chains: readonly Chain[]): Denial | undefined {
  let tooCostly: Denial | undefined;
  for (let k = 0; k < chains.length; k++) {
    const { members } = chains[k];
    let cost = 0;
    let ceiling = 0;
    for (let i = members.length - 1; i >= 0; i--) {
      const member = members[i];
      if (member.blockedUntilMs !== undefined) return { reason: 'blocked', limit: member.limit };
      if (member.hasBadId) return { reason: 'bad-id', limit: member.limit };
      cost += member.cost + member.reserve;
      ceiling += ceilingOf(member);
      if (cost <= ceiling) continue;
      const last = members[members.length - 1].limit;
      const limit = last.kind === 'lifetime' ? last : member.limit;
      tooCostly ??= { reason: 'too-costly', limit, entry: i, cost, waitMs: Infinity };
    }
  }
  return tooCostly;
}

/** The refusal of a request whose id another has used. It comes before any lack of room. */
export function duplicateIn(chains: readonly Chain[]): Denial | undefined {
  for (const { limit, results } of chains) {
    const [{ input, used, cost }] = results;
    if (limit.kind === 'once' && input.cost > cost && used > 0) {
      return { reason: 'duplicate', limit };
    }
  }
  return undefined;
}

/** The room that a refused cost could have used, if that is in more than one count, and known. */
export function leftInChain({ chains }: Decision, { limit, entry }: Shortage): number | undefined {
  const { results = [] } = chains.find((it) => it.members.some((one) => one.limit === limit)) ?? {};
  const usable = results.slice(entry);
  if (usable.length < 2 || !usable.every(({ isKnown }) => isKnown)) return undefined;
  return Math.max(0, sum(usable.map((result) => roomIn(result) - result.reserved)));
}

function roomIn({ input, used }: LimitResult): number {
  return Math.max(0, ceilingOf(input) - used);
}

/** @param ownHold What the request itself has reserved of these limits. */
function shortageOf(
  results: readonly LimitResult[],
  entry: number,
  cost: number,
  ownHold: number,
  nowMs: number,
): Shortage | undefined {
  const exhausted = ({ input }: LimitResult, waitMs: number): Shortage => ({
    reason: 'exhausted',
    limit: input.limit,
    entry,
    cost,
    waitMs,
  });
  const [first] = results;
  const { tally, window, input } = first;
  const room = sum(results.map(roomIn));
  if (cost <= room) {
    const othersHold = sum(results.map(({ reserved }) => reserved)) - ownHold;
    return cost + othersHold > room ? { ...exhausted(first, 0), reason: 'reserved' } : undefined;
  }
  // Nobody knows when a slot will come free.
  if (input.limit.kind === 'concurrent') return exhausted(first, 0);
  if (typeof tally !== 'number') {
    return exhausted(first, Math.max(1, fallsToMs(tally, window, ceilingOf(input) - cost) - nowMs));
  }
  // The first limit whose reset, with those before it, brings enough room.
  const isLifetime = (result: LimitResult): boolean => result.input.limit.kind === 'lifetime';
  let roomThen = room;
  for (const result of results
    .filter((it) => !isLifetime(it))
    .sort((a, b) => a.resetMs - b.resetMs)) {
    roomThen += ceilingOf(result.input) - roomIn(result);
    if (cost <= roomThen) return exhausted(result, Math.max(1, result.resetMs - nowMs));
  }
  return exhausted(results.findLast(isLifetime) ?? first, Infinity);
}
