// `gate.override` and `gate.overrides`.
import { isAmount, type GateLimit } from '../charging/compile-limit';
import type { Override, OverrideChange, OverrideEvent } from '../charging/events';
import type { GateConfig } from '../charging/gate-config';
import { rfc3339, type Instant } from '../counters/instant';
import { parseDuration, type Duration } from '../counters/period';
import type { Overrides } from '../limiter/overrides';
import { PART_NAMES, partsOf, type OverridePart } from '../limiter/stored-override';
import { codedError, optionError } from '../support/errors';
import { assertOption, checkFields, isRecord, isWhole } from '../support/options';
import { checkNote, instantOf } from './arguments';
import { checkOnce, markersOf, runOnce } from './once';
import type { OverrideUpdate, OverrideWriter } from './override-writer';
import { write } from './store-calls';

const MAX_KEY_LENGTH = 1000;
const FIELDS = [...PART_NAMES, 'until', 'note'] as const;

/** Sets or lifts the parts that it names. With no `until` or `for`, those that it sets have no end. */
export interface OverrideOptions extends Omit<OverrideChange, 'until'> {
  until?: Instant;
  for?: Duration;
}

export interface OverrideCondition {
  /** The key's parts as `gate.overrides` gave them. If they have changed since, the call rejects. */
  expected?: readonly Override[];
  /** A second call with this id, for the same limit and key within a day, changes nothing. */
  once?: string;
}

/** A limit, or what is left of one that the gate no longer has. */
export type OverriddenLimit = Pick<GateLimit, 'name' | 'storedAs'> & Partial<GateLimit>;

export async function setOverride(
  { store, events }: GateConfig,
  writer: OverrideWriter,
  { limit, key }: { limit: OverriddenLimit; key: string },
  options: OverrideOptions | null,
  condition: OverrideCondition = {},
): Promise<boolean> {
  checkFields(condition, ['expected', 'once'], "gate.override's options");
  const { expected, once } = condition;
  checkOnce(once);
  const isList = expected === undefined || (Array.isArray(expected) && expected.every(isRecord));
  assertOption(isList, 'expected', 'a list of parts, as gate.overrides gives them', expected);
  const fits = key.length <= MAX_KEY_LENGTH || options === null;
  assertOption(fits, 'the key', `at most ${MAX_KEY_LENGTH} long`, key);
  await store.clockSync;
  const fields = options === null ? {} : checkOverride(options, limit, store.now());
  const lifted = PART_NAMES.filter((name) => options === null || options[name] === null);
  const nulls = Object.fromEntries(lifted.map((name) => [name, null]));
  const override = options && { ...nulls, ...publicOf(fields) };
  const change: OverrideUpdate = {
    name: limit.storedAs,
    key,
    update(parts) {
      if (expected && textOf(expected) !== textOf(parts.map(publicOf))) {
        throw codedError('QUOTAGATE_CONFLICT', 'the override has changed since it was read');
      }
      const all = [...partsOf(fields), ...parts];
      const kept = PART_NAMES.filter((name) => !lifted.includes(name));
      return kept.flatMap((name) => all.find((part) => name in part) ?? []);
    },
    onDone: () => events.emit('override', { limit: limit.name, key, override }),
  };
  const markers = markersOf(store, once, ['override', limit.storedAs, key]);
  return runOnce(store, markers, async (unfinished) => {
    await writer.change(change);
    if (markers) {
      await write(store, () => store.store.refund(unfinished, store.now()), Boolean, true);
    }
  });
}

/** A row has its limit's present name, or the stored name if the gate no longer has the limit. */
export async function listOverrides(
  config: GateConfig,
  limits: ReadonlyMap<string, GateLimit>,
): Promise<OverrideEvent<Override>[]> {
  const names = new Map([...limits.values()].map(({ storedAs, name }) => [storedAs, name]));
  return (await overridesOf(config).list()).flatMap(({ name, key, parts }) => {
    // A limit that has taken another `storedAs` has left these behind, and must not seem to obey them.
    if (!names.has(name) && limits.has(name)) return [];
    return parts.map((part) => ({ limit: names.get(name) ?? name, key, override: publicOf(part) }));
  });
}

export function overridesOf({ overrides }: GateConfig): Overrides {
  if (overrides) return overrides;
  throw optionError('overrides are off; set overrides: true on the gate, in every process');
}

/** Gives what is to be set. */
function checkOverride(options: OverrideOptions, of: OverriddenLimit, nowMs: number): OverridePart {
  checkFields(options, [...FIELDS, 'for'], 'the override');
  const [limit, add, block] = PART_NAMES.map((name) => options[name] ?? undefined);
  const { until, note } = options;
  const isLimit = limit === undefined || isAmount(limit);
  assertOption(isLimit, 'limit', 'a whole number from 0, Infinity or null', limit);
  assertOption(add === undefined || isWhole(add, 1), 'add', 'a whole number from 1, or null', add);
  assertOption(block === undefined || block === true, 'block', 'true or null', block);
  checkNote(note);
  if (until !== undefined && options.for !== undefined) {
    throw optionError('give an override until or for, not both');
  }
  const untilMs =
    options.for === undefined
      ? instantOf(until, 'until')
      : nowMs + parseDuration(options.for, 'for');
  assertOption((untilMs ?? Infinity) > nowMs, 'until', 'in the future', until);
  const onlyLifts = untilMs === undefined && PART_NAMES.some((name) => options[name] === null);
  if ((limit ?? add ?? block) === undefined && !onlyLifts) {
    throw optionError('an override needs limit, add or block; lift one with null, and no end');
  }
  if ((limit ?? add) !== undefined && (of.options?.grants ?? of.options?.once)) {
    throw optionError('a limit with grants or once has no amount to override; it takes only block');
  }
  if ((limit ?? add) !== undefined && of.kind === 'lifetime' && untilMs !== undefined) {
    const problem = 'on a lifetime limit, add and limit cannot have an end';
    const reason = 'what was spent of them would then come out of the other credits';
    throw optionError(`${problem}: ${reason}. For credits that expire, use a limit with grants`);
  }
  return { limit: limit === Infinity ? 'unlimited' : limit, add, block, untilMs, note };
}

function publicOf({ limit, add, block, untilMs, note }: OverridePart): Override {
  const until = untilMs === undefined ? undefined : rfc3339(untilMs);
  const fields = { limit: limit === 'unlimited' ? Infinity : limit, add, block, until, note };
  return Object.fromEntries(Object.entries(fields).filter(([, it]) => it !== undefined));
}

/** The same for equal parts, in any order. */
function textOf(parts: readonly Override[]): string {
  const texts = parts.map((part) => JSON.stringify(FIELDS.map((field) => `${part[field]}`)));
  return texts.sort().join();
}
