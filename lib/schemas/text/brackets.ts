// Names such as `a[b][]`, in a query or a form.
import { isRecord } from '../../support/options';
import { MAX_DEPTH } from '../depth';

type Fields = Record<string, unknown>;

/** `['a', 'b', '']` for `a[b][]`. It ends one step past the depth that any check allows. */
export function pathOf(name: string): string[] {
  return name.replace(/^\[|\]$/g, '').split(/\]\[|[[\]]/, MAX_DEPTH + 1);
}

/** Values that meet at one place become a list. Gives false if an object has met a text or a list. */
export function addAt(query: Fields, path: string[], given: unknown): boolean {
  const isList =
    (path.length > 1 && path.at(-1) === '' && path.pop() === '') || Array.isArray(given);
  const value = isList ? [given].flat() : isRecord(given) ? { ...given } : given;
  let [holder, agrees] = [query, true];
  for (let index = 0; index < path.length; index++) {
    const name = path[index] === '' && index > 0 ? '0' : path[index];
    const old = Object.hasOwn(holder, name) ? holder[name] : undefined;
    const isLast = index === path.length - 1;
    const inner = isLast ? value : isRecord(old) ? old : {};
    agrees &&= old === undefined || isRecord(old) === isRecord(inner);
    if (old === undefined) holder[name] = inner;
    else if (Array.isArray(old)) for (const item of [inner].flat()) old.push(item);
    else if (isLast || old !== inner) holder[name] = [old, inner].flat();
    holder = inner as Fields;
  }
  return agrees;
}
