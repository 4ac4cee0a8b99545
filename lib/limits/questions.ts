import { isThenable, type MaybePromise } from '../support/async';
import type { Callback, GateRequest } from '../support/callback';
import { codedError, show } from '../support/errors';
import type { Bill } from './bill';
import { boundedKey, callerOf, withAuthHint, gaveNoKey, isNothing, type Addresses } from './keys';
import { isAmount, type Limit, type LimitContext } from './limit';
import type { Amount } from './limit-options';
import type { Plans } from './plans';

/** One thing to find out about a request, and where on its bill the answer goes. */
export interface Question {
  ask(req: GateRequest, bill: Bill): unknown;
  take(answer: unknown, bill: Bill, req: GateRequest): void;
}

/** Asks each question in turn, and stays synchronous for as long as the answers are. */
export function askAll(
  questions: readonly Question[],
  req: GateRequest,
  bill: Bill,
  from = 0,
): MaybePromise<void> {
  for (let i = from; i < questions.length; i++) {
    const question = questions[i];
    const answer = question.ask(req, bill);
    if (isThenable(answer)) return resume(questions, req, bill, i, answer);
    question.take(answer, bill, req);
  }
}

async function resume(
  questions: readonly Question[],
  req: GateRequest,
  bill: Bill,
  at: number,
  answer: PromiseLike<unknown>,
): Promise<void> {
  questions[at].take(await answer, bill, req);
  return askAll(questions, req, bill, at + 1);
}

export function planQuestion(plans: Plans): Question {
  return {
    ask: (req, bill) => (bill.planRank === undefined ? plans.ask(req) : undefined),
    take(answer, bill) {
      bill.planRank ??= plans.rankOf(answer);
      bill.namedPlan = !isNothing(answer);
    },
  };
}

/** Whose counter `limit` uses, and how much it allows. Its line is at `index` on the bill. */
export function limitQuestions(limit: Limit, index: number, gate: LimitContext): Question[] {
  const { limit: allowance, burst, shardBy } = limit.options;
  const questions = [keyQuestion(limit, index, gate.addresses)];
  const askAmount = (field: 'allowance' | 'burst', amount: Amount | undefined): void => {
    if (amount === undefined || typeof amount === 'number') return;
    questions.push(amountQuestion(limit, index, field, amount, gate.plans));
  };
  askAmount('allowance', allowance);
  askAmount('burst', burst);
  if (shardBy) questions.push(shardQuestion(limit, index, shardBy));
  return questions;
}

function shardQuestion(limit: Limit, index: number, shardBy: Callback<unknown>): Question {
  const noKey = noKeyFault('shardBy', limit);
  const ask = withAuthHint(shardBy, noKey);
  return {
    // A caller without a key is placed by the address that it is counted by.
    ask: (req, { lines }) => (lines[index].series === limit.series ? ask(req) : lines[index].key),
    take(answer, { lines }) {
      const shard = callerOf(answer);
      if (shard === undefined) throw noKey(gaveNoKey(answer));
      lines[index].shard = shard;
    },
  };
}

function keyQuestion(limit: Limit, index: number, addresses: Addresses): Question {
  const { key } = limit.options;
  const noKey = noKeyFault('key', limit);
  return {
    ask: key === undefined || addresses.areKeyedBy(key) ? addresses.of : withAuthHint(key, noKey),
    take(answer, { lines }, req) {
      const line = lines[index];
      let caller = callerOf(answer);
      if (caller === undefined) {
        if (!limit.anonymousSeries || !isNothing(answer)) throw noKey(gaveNoKey(answer));
        line.series = limit.anonymousSeries;
        caller = addresses.of(req);
      }
      line.caller = caller;
      line.shard = line.key = boundedKey(caller);
    },
  };
}

function noKeyFault(option: string, limit: Limit): (what: string) => Error {
  const fix =
    "Mount the gate after authentication, or set anonymous: 'address' for callers with no key";
  return (what) =>
    codedError('QUOTAGATE_NO_KEY', `${option} of limit ${show(limit.name)} ${what}. ${fix}`);
}

function amountQuestion(
  limit: Limit,
  index: number,
  field: 'allowance' | 'burst',
  amount: Exclude<Amount, number>,
  plans: Plans | undefined,
): Question {
  const take = (answer: unknown, { lines }: Bill): void => {
    if (!isAmount(answer)) {
      const problem = `gave ${show(answer)}, not a whole number from 0 or Infinity`;
      throw codedError('QUOTAGATE_BAD_LIMIT', `limit ${show(limit.name)} ${problem}`);
    }
    lines[index][field] = answer;
  };
  if (typeof amount === 'function') return { ask: (req) => amount(req), take };
  const byRank = plans?.names.map((plan) => amount[plan]) ?? [];
  return { ask: (_req, bill) => byRank[bill.planRank ?? 0], take };
}
