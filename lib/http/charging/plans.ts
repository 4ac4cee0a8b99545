import type { Callback } from '../../support/callback';
import { codedError, optionError, show, showAll } from '../../support/errors';
import { checkCallbacks, assertOption } from '../../support/options';
import { withAuthHint, isNothing } from './keys';

/** A plan's name, several (the best wins), or nothing (the lowest). */
export type PlanAnswer<Plan extends string = string> =
  Plan | readonly (Plan | null | undefined)[] | null | undefined;

/** A gate's plans, lowest first. */
export class Plans {
  private readonly ranks: Map<unknown, number>;

  private constructor(
    readonly names: readonly string[],
    readonly ask: Callback<unknown>,
  ) {
    this.ranks = new Map(names.map((name, rank) => [name, rank]));
  }

  static from(names?: readonly string[], ask?: Callback<unknown>): Plans | undefined {
    if (names === undefined && ask === undefined) return undefined;
    if (names === undefined || ask === undefined) {
      throw optionError('plans (the names, lowest first) and plan (a function) go together');
    }
    checkCallbacks({ plan: ask });
    const areNames = Array.isArray(names) && names.every((name) => typeof name === 'string');
    const ok = areNames && names.length > 0 && new Set(names).size === names.length;
    assertOption(ok, 'plans', 'a list of different names, lowest first', names);
    const explain = (what: string): Error =>
      codedError('QUOTAGATE_UNKNOWN_PLAN', `plan ${what}. Mount the gate after authentication`);
    return new Plans(names, withAuthHint(ask, explain));
  }

  /** The place in `names` of the plan that an answer of `ask` stands for. */
  rankOf(answer: unknown): number {
    if (!Array.isArray(answer)) return this.rankOfOne(answer);
    return answer.reduce((best: number, name) => Math.max(best, this.rankOfOne(name)), 0);
  }

  /** Nothing until the plan has been asked for. */
  nameAt(rank: number | undefined): string | undefined {
    return rank === undefined ? undefined : this.names[rank];
  }

  private rankOfOne(name: unknown): number {
    const rank = this.ranks.get(name);
    if (rank !== undefined) return rank;
    if (isNothing(name)) return 0;
    const known = showAll(this.names);
    throw codedError('QUOTAGATE_UNKNOWN_PLAN', `plan gave ${show(name)}; the plans are ${known}`);
  }
}
