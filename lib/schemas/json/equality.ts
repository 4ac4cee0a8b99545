import { MAX_DEPTH, TOO_DEEP } from '../depth';
import { isNested, kindOf } from './kinds';
import { spend, Stop } from './work';

type Order = (a: unknown, b: unknown) => number;

/** Up to this many items, comparing each pair is quicker than sorting. */
const FEW = 8;

/** The places of two equal items. Sorting finds them in a time that no choice of items can spoil. */
export function findDuplicates(items: readonly unknown[]): [number, number] | undefined {
  if (items.length <= FEW && !items.some(isNested)) {
    const second = items.findIndex((item, index) => items.indexOf(item) < index);
    return second === -1 ? undefined : [items.indexOf(items[second]), second];
  }
  const compare = jsonOrder();
  const places = items.map((_, index) => index).sort((a, b) => compare(items[a], items[b]));
  const at = places.findIndex((place, i) => i > 0 && !compare(items[places[i - 1]], items[place]));
  return at === -1 ? undefined : [places[at - 1], places[at]];
}

export function isAmong(values: readonly unknown[]): (value: unknown) => boolean {
  const scalars = new Set(values);
  let sorted: unknown[] | undefined;
  return (value) => {
    if (!isNested(value)) return scalars.has(value);
    const compare = jsonOrder();
    sorted ??= values.filter(isNested).sort(compare);
    for (let low = 0, high = sorted.length; low < high;) {
      const middle = (low + high) >> 1;
      const order = compare(value, sorted[middle]);
      if (order === 0) return true;
      if (order < 0) high = middle;
      else low = middle + 1;
    }
    return false;
  };
}

/** An order of all JSON values, in which only equal ones tie. */
function jsonOrder(): Order {
  const flattened = new Map<object, unknown[]>();

  /** An object as a list of its names, in order, and then their values. */
  function listOf(value: object): readonly unknown[] {
    if (Array.isArray(value)) return value;
    let list = flattened.get(value);
    if (list === undefined) {
      const names = Object.keys(value).sort();
      spend(names.length);
      list = [...names, ...names.map((name) => (value as Record<string, unknown>)[name])];
      flattened.set(value, list);
    }
    return list;
  }

  function compare(a: unknown, b: unknown, depth = 0): number {
    if (a === b) return 0;
    let order = kindOf(a) - kindOf(b);
    if (order !== 0) return order;
    if (!isNested(a)) return (a as string) < (b as string) ? -1 : 1;
    if (depth === MAX_DEPTH) throw new Stop(TOO_DEEP);
    const left = listOf(a);
    const right = listOf(b as object);
    order = left.length - right.length;
    for (let i = 0; order === 0 && i < left.length; i++) {
      order = compare(left[i], right[i], depth + 1);
    }
    return order;
  }
  return compare;
}
