import { digest } from '../counters/counter';
import { INSTANT_FORMS, parseInstant } from '../counters/instant';
import { TimeZone } from '../counters/time-zone';
import type { LimitInput } from '../limiter/limit';
import { isThenable, type MaybePromise } from '../support/async';
import type { Callback, GateRequest } from '../support/callback';
import { codedError, show } from '../support/errors';
import { isAmount, type GateLimit, type LimitContext } from './compile-limit';
import { liveGrants } from './grants';
import { callerOf, isNothing, keyOf, withAuthHint } from './keys';
import { ZONE_FORM } from './limit-windows';

export const MAX_ID_LENGTH = 255;

/** Asks one of the app's callbacks, and puts its answer among the inputs. */
export interface Lookup {
  ask(req: GateRequest, inputs: LimitInput[]): unknown;
  take(answer: unknown, inputs: LimitInput[], req: GateRequest): void;
}

/** Makes each lookup in turn, and stays synchronous for as long as the answers are. */
export function lookUp(
  lookups: readonly Lookup[],
  req: GateRequest,
  inputs: LimitInput[],
  from = 0,
): MaybePromise<LimitInput[]> {
  for (let i = from; i < lookups.length; i++) {
    const { ask, take } = lookups[i];
    const answer = ask(req, inputs);
    if (isThenable(answer)) return Promise.resolve(answer).then(resumeAt(i, lookups, req, inputs));
    take(answer, inputs, req);
  }
  return inputs;
}

function resumeAt(
  index: number,
  lookups: readonly Lookup[],
  req: GateRequest,
  inputs: LimitInput[],
): (answer: unknown) => MaybePromise<LimitInput[]> {
  return (answer) => {
    lookups[index].take(answer, inputs, req);
    return lookUp(lookups, req, inputs, index + 1);
  };
}

/** Whose counter `limit` uses, and how much it allows. Its input is at `index`. */
export function limitLookups(
  limit: GateLimit,
  index: number,
  { addresses, store }: LimitContext,
): Lookup[] {
  const { key, shardBy, concurrent, burst, overage, timeZone, anchor, grants, once } =
    limit.options;
  const max = concurrent ?? limit.options.limit;
  const where = `limit ${show(limit.name)}`;
  const fix =
    "Mount the gate after authentication, or set anonymous: 'address' for callers with no key";
  const noKeyFrom = (option: string) => (what: string) =>
    codedError('QUOTAGATE_NO_KEY', `${option} of ${where} ${what}. ${fix}`);
  const [noKey, noShard] = [noKeyFrom('key'), noKeyFrom('shardBy')];

  const keyLookup: Lookup = {
    ask: key && !addresses.areKeyedBy(key) ? withAuthHint(key, noKey) : addresses.of,
    take(answer, inputs, req) {
      const input = inputs[index];
      const isAnonymous = limit.anonymousSeries && isNothing(answer);
      if (isAnonymous) input.series = limit.anonymousSeries;
      input.key = isAnonymous ? addresses.of(req) : keyOf(answer, noKey);
    },
  };
  /**
   * Skips the callback for an anonymous caller, who is sharded by address and has no zone,
   * anchor or grants.
   */
  const callerLookup = (
    given: Callback<unknown>,
    explain: (what: string) => Error,
    take: (answer: unknown, input: LimitInput) => void,
  ): Lookup => {
    const ask = withAuthHint(given, explain);
    return {
      ask: (req, inputs) => (inputs[index].series === limit.series ? ask(req) : undefined),
      take: (answer, inputs) =>
        inputs[index].series === limit.series && take(answer, inputs[index]),
    };
  };
  const badZone = (what: string): Error =>
    codedError(
      'QUOTAGATE_BAD_TIME_ZONE',
      `timeZone of ${where} ${what}; it must give ${ZONE_FORM}`,
    );
  const badAnchor = (what: string): Error =>
    codedError('QUOTAGATE_BAD_ANCHOR', `anchor of ${where} ${what}; it must give ${INSTANT_FORMS}`);
  const badGrants = (what: string): Error =>
    codedError('QUOTAGATE_BAD_GRANT', `grants of ${where} ${what}`);
  const amountLookup = (field: 'max' | 'burst' | 'overage', ask: Callback<number>): Lookup => ({
    ask: (req) => ask(req),
    take(answer, inputs) {
      if (isAmount(answer)) return void (inputs[index][field] = answer);
      const problem = `gave ${show(answer)}, not a whole number from 0 or Infinity`;
      throw codedError('QUOTAGATE_BAD_LIMIT', `${where} ${problem}`);
    },
  });
  return [
    keyLookup,
    typeof max === 'function' && amountLookup('max', max),
    typeof burst === 'function' && amountLookup('burst', burst),
    typeof overage === 'function' && amountLookup('overage', overage),
    shardBy !== undefined &&
      callerLookup(shardBy, noShard, (answer, input) => (input.shard = keyOf(answer, noShard))),
    typeof timeZone === 'function' &&
      callerLookup(timeZone, badZone, (answer, input) => {
        input.timeZone = TimeZone.named(answer);
        if (input.timeZone === undefined) throw badZone(`gave ${show(answer)}`);
      }),
    anchor !== undefined &&
      callerLookup(anchor, badAnchor, (answer, input) => {
        input.anchorMs = parseInstant(answer);
        if (input.anchorMs === undefined) throw badAnchor(`gave ${show(answer)}`);
      }),
    grants !== undefined &&
      callerLookup(grants, badGrants, (answer, input) => {
        input.grants = liveGrants(answer, store.now(), badGrants);
      }),
    once !== undefined && idLookup(once, index),
  ].filter((lookup) => lookup !== false);
}

/** A request with an id takes that id's one token. A request without one costs the limit nothing. */
function idLookup(once: Callback<unknown>, index: number): Lookup {
  return {
    ask: (req) => once(req),
    take(answer, inputs) {
      if (isNothing(answer) || answer === false) return;
      const id = callerOf(answer);
      const input = inputs[index];
      if (id === undefined || id.length > MAX_ID_LENGTH) return void (input.hasBadId = true);
      input.keyPrefix = `${digest(id).slice(0, 32)}:`;
      input.cost = 1;
    },
  };
}
