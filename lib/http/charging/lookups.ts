import type { LimitInput } from '../../limiter/decision';
import { isThenable, type MaybePromise } from '../../support/async';
import type { Callback, GateRequest } from '../../support/callback';
import { codedError, show } from '../../support/errors';
import type { Addresses } from '../address';
import { isAmount, type GateLimit } from './compile-limit';
import { isNothing, keyOf, withAuthHint } from './keys';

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
    if (isThenable(answer)) {
      return answer.then((given) => {
        take(given, inputs, req);
        return lookUp(lookups, req, inputs, i + 1);
      });
    }
    take(answer, inputs, req);
  }
  return inputs;
}

/** Whose counter `limit` uses, and how much it allows. Its input is at `index`. */
export function limitLookups(limit: GateLimit, index: number, addresses: Addresses): Lookup[] {
  const { key, shardBy, limit: max, burst } = limit.options;
  const where = `limit ${show(limit.name)}`;
  const fix =
    "Mount the gate after authentication, or set anonymous: 'address' for callers with no key";
  const noKey = (option: string) => (what: string) =>
    codedError('QUOTAGATE_NO_KEY', `${option} of ${where} ${what}. ${fix}`);

  const keyLookup: Lookup = {
    ask: key && !addresses.areKeyedBy(key) ? withAuthHint(key, noKey('key')) : addresses.of,
    take(answer, inputs, req) {
      const input = inputs[index];
      const isAnonymous = limit.anonymousSeries && isNothing(answer);
      if (isAnonymous) input.series = limit.anonymousSeries;
      input.shard = input.key = isAnonymous ? addresses.of(req) : keyOf(answer, noKey('key'));
    },
  };
  const shardLookup = (ask: Callback<unknown>): Lookup => ({
    // A caller without a key is placed by the address that it is counted by.
    ask: (req, inputs) => (inputs[index].series === limit.series ? ask(req) : inputs[index].key),
    take: (answer, inputs) => void (inputs[index].shard = keyOf(answer, noKey('shardBy'))),
  });
  const amountLookup = (field: 'max' | 'burst', ask: Callback<number>): Lookup => ({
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
    shardBy !== undefined && shardLookup(withAuthHint(shardBy, noKey('shardBy'))),
  ].filter((lookup) => lookup !== false);
}
