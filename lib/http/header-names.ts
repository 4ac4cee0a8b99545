const RATE_NAMES = ['X-RateLimit-Limit', 'X-RateLimit-Remaining', 'X-RateLimit-Reset'];
const QUOTA_NAMES = ['X-Quota-Limit', 'X-Quota-Used', 'X-Quota-Reset'];
const namesByUnit = new Map<string, readonly [rate: string[], quota: string[]]>();

/** The three headers of a rate or a quota: its size, how it stands, and its reset. */
export function headerNames(isQuota: boolean, unit: string | undefined): readonly string[] {
  if (unit !== undefined) return namesOfUnit(unit)[Number(isQuota)];
  return isQuota ? QUOTA_NAMES : RATE_NAMES;
}

function namesOfUnit(unit: string): readonly [rate: string[], quota: string[]] {
  let names = namesByUnit.get(unit);
  if (names === undefined) {
    const suffix = `-${unit}`.replace(/-./g, (start) => start.toUpperCase());
    names = [RATE_NAMES.map((name) => name + suffix), QUOTA_NAMES.map((name) => name + suffix)];
    namesByUnit.set(unit, names);
  }
  return names;
}
