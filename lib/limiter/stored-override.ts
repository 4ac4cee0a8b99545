// One key's override of one limit, and its stored form.
import { plainKey } from '../counters/counter';
import { boundedKey } from '../counters/key';
import type { StoredOverrideChange } from '../stores/store';
import { asciiJson } from '../support/text';

/** In the order in which they apply. */
export const PART_NAMES = ['limit', 'add', 'block'] as const;

/** It has exactly one of `limit`, `add` and `block`. */
export interface OverridePart {
  readonly limit?: number | 'unlimited';
  readonly add?: number;
  readonly block?: true;
  readonly untilMs?: number;
  readonly note?: string;
}

export interface StoredOverride {
  /** The limit's `storedAs`. */
  readonly name: string;
  readonly key: string;
  /** In the order of `PART_NAMES`. With none, the override is lifted. */
  readonly parts: readonly OverridePart[];
}

export const endOf = ({ untilMs = Infinity }: OverridePart): number => untilMs;

/** One part for each of `limit`, `add` and `block` that `fields` has, all with its end and note. */
export function partsOf(fields: OverridePart): OverridePart[] {
  const { untilMs, note } = fields;
  const names = PART_NAMES.filter((name) => fields[name] !== undefined);
  return names.map((name) => ({ [name]: fields[name], untilMs, note }));
}

export function decodeOverride(text: string): StoredOverride {
  const stored = JSON.parse(text) as OverridePart & StoredOverride;
  return { name: stored.name, key: stored.key, parts: stored.parts ?? partsOf(stored) };
}

/**
 * The parts are also merged into one, which is all that version 0.3 reads. That one ends with the
 * block, or else with the first part to end, so it never outlasts what it stands for.
 */
export function encodeOverride({ name, key, parts }: StoredOverride): StoredOverrideChange {
  const blocks = parts.filter(({ block }) => block);
  const untilMs = Math.min(...(blocks.length > 0 ? blocks : parts).map(endOf));
  const stored = Object.assign({ name, key }, ...parts, {
    untilMs: untilMs === Infinity ? undefined : untilMs,
    parts: parts.length > 1 ? parts : undefined,
  });
  return {
    id: `${encodeURIComponent(name)}:${plainKey(boundedKey(key))}`,
    text: parts.length > 0 ? asciiJson(stored) : undefined,
    untilMs: parts.length > 0 ? Math.max(...parts.map(endOf)) : Infinity,
  };
}

/** A limit's amount under one part of an override. */
export function overridden(amount: number, { limit = amount, add = 0 }: OverridePart): number {
  return limit === 'unlimited'
    ? Infinity
    : Math.min(limit + add, Math.max(limit, Number.MAX_SAFE_INTEGER));
}
