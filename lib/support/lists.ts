/** The empty list that all can share. */
export const NONE: readonly never[] = [];

/** The lists' items as one list. `flat`, `flatMap` and `concat` take many times as long. */
export function joined<T>(lists: readonly (readonly T[])[]): readonly T[] {
  return lists.length === 1 ? lists[0] : copied(lists);
}

function copied<T>(lists: readonly (readonly T[])[]): T[] {
  let length = 0;
  for (let i = 0; i < lists.length; i++) length += lists[i].length;
  const items = new Array<T>(length);
  for (let i = 0, at = 0; i < lists.length; i++) {
    for (let k = 0; k < lists[i].length; k++) items[at++] = lists[i][k];
  }
  return items;
}

/** Adds to a list that its caller is building. A list of one is made far faster by a literal. */
export function appended<T>(list: T[] | undefined, item: T): T[] {
  if (list === undefined) return [item];
  list.push(item);
  return list;
}
