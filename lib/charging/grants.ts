import { grantPrefix, type LiveGrant } from '../counters/grant';
import { INSTANT_FORMS, parseInstant, type Instant } from '../counters/instant';
import type { LimitInput } from '../limiter/limit';
import { show } from '../support/errors';
import { isRecord, isWhole } from '../support/options';
import { callerOf } from './keys';

const MAX_LIVE_GRANTS = 50;
const MAX_ID_LENGTH = 100;
/** A grant may be a database row with more fields. With one of these, it would never expire. */
const OTHER_EXPIRY_NAMES = ['expiresAt', 'expires_at', 'expiry'];

/** An amount that one caller may spend once, such as a pack of credits or a promotion. */
export interface Grant {
  /** Names its count, so it must never change or be used again. Up to 100 characters. */
  id: string | number;
  amount: number;
  /** Default: never. */
  expires?: Instant | null;
}

/** Checks what a `grants` function gave. Gives those that are live, in the order in which they are spent. */
export function liveGrants(
  answer: unknown,
  nowMs: number,
  explain: (what: string) => Error,
): LiveGrant[] {
  const bad = (problem: string): Error => explain(`gave ${problem}`);
  if (!Array.isArray(answer)) throw bad(`${show(answer)}, not a list`);
  const ids = new Set<string>();
  const grants = Array.from(answer, (given: Grant): LiveGrant => {
    const id = isRecord(given) ? callerOf(given.id) : undefined;
    if (id === undefined || id.length > MAX_ID_LENGTH) {
      throw bad(`a grant without an id of 1 to ${MAX_ID_LENGTH} characters`);
    }
    if (ids.size === ids.add(id).size) throw bad(`two grants with the id ${show(id)}`);
    const { amount, expires = null } = given;
    if (!isWhole(amount)) {
      throw bad(`${show(id)} an amount of ${show(amount)}, not a whole number from 0`);
    }
    const misnamed =
      expires === null && OTHER_EXPIRY_NAMES.find((name) => Reflect.get(given, name));
    if (misnamed) throw bad(`${show(id)} a field ${show(misnamed)}; name it 'expires'`);
    const expiresMs = expires === null ? Infinity : parseInstant(expires);
    if (expiresMs !== undefined) return { id, amount, expiresMs };
    throw bad(`${show(id)} an expires of ${show(expires)}, not ${INSTANT_FORMS}`);
  });
  const live = grants.filter(({ expiresMs }) => nowMs < expiresMs);
  if (live.length > MAX_LIVE_GRANTS) {
    throw bad(
      `${live.length} live grants; the most is ${MAX_LIVE_GRANTS}, so leave spent ones out`,
    );
  }
  return live.sort((a, b) => Math.sign(a.expiresMs - b.expiresMs) || 0);
}

/**
 * A limit's members in its chain: one for each of its grants, if it has `grants`. A caller with none
 * has one member of size 0, which counts what is settled all the same.
 */
export function membersOf(input: LimitInput): LimitInput[] {
  return input.grants === undefined ? [input] : grantMembers(input, input.grants);
}

function grantMembers(input: LimitInput, grants: readonly LiveGrant[]): LimitInput[] {
  if (grants.length === 0) return [{ ...input, keyPrefix: grantPrefix('') }];
  return grants.map((grant, i) => ({
    ...input,
    grants: [grant],
    keyPrefix: grantPrefix(grant.id),
    max: grant.amount,
    cost: i === 0 ? input.cost : 0,
    reserve: i === 0 ? input.reserve : 0,
  }));
}
