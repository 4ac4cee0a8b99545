import type { GateDescription, LimitDescription } from '../gate/describe';
import type { LimitRef } from '../gate/gate';

/** A limit or a ceiling. */
export interface NamedLimit extends LimitDescription {
  readonly name: string;
  /** How the gate's calls name it. */
  readonly target: LimitRef;
}

/** Quotas come first, because they are what operators look for most. A `once` limit has no usage. */
export function limitsOf({ limits, ceilings }: GateDescription): NamedLimit[] {
  return [
    ...Object.entries(limits)
      .map(([name, limit]) => ({ ...limit, name, target: name }))
      .sort((a, b) => Number(b.kind === 'quota') - Number(a.kind === 'quota')),
    ...Object.entries(ceilings).map(([name, it]) => ({ ...it, name, target: { ceiling: name } })),
  ].filter(({ kind }) => kind !== 'once');
}

/** Whether its counts can decide what a customer pays. */
export const isBilled = ({ per, keep, overage, spillTo }: NamedLimit): boolean =>
  per === 'lifetime' || (keep ?? overage ?? spillTo) !== undefined;

/** Whether its counts last long enough to be worth correcting with `gate.adjust`. */
export const isAdjustable = (limit: NamedLimit): boolean =>
  limit.algorithm === 'calendar' && (limit.kind === 'quota' || isBilled(limit));
