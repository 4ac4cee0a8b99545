// Days and months as the manual defines them, from Intl alone.
export const HOUR_MS = 3_600_000;
export const DAY_MS = 24 * HOUR_MS;

const formats = new Map();
const offsets = new Map();
const months = new Map();

/** What a clock in `zone` shows at `ms`, given as if it were UTC. */
function localTime(ms, zone) {
  // In these zones and years, offsets change only on a half hour.
  const slot = ms - (ms % (HOUR_MS / 2));
  const id = `${zone} ${slot}`;
  if (!offsets.has(id)) {
    if (!formats.has(zone)) {
      const style = { dateStyle: 'short', timeStyle: 'medium' } as const;
      formats.set(zone, new Intl.DateTimeFormat('sv-SE', { ...style, timeZone: zone }));
    }
    offsets.set(id, Date.parse(`${formats.get(zone).format(slot).replace(' ', 'T')}Z`) - slot);
  }
  return ms + offsets.get(id);
}

/** The first moment at which a clock in `zone` shows `time` or later. */
export function momentOf(time, zone) {
  const guesses = [time - DAY_MS, time + DAY_MS].map((ms) => time - (localTime(ms, zone) - ms));
  return Math.min(...guesses.filter((ms) => localTime(ms, zone) >= time));
}

export function dayAt(ms, zone) {
  const midnight = Math.floor(localTime(ms, zone) / DAY_MS) * DAY_MS;
  return { start: momentOf(midnight, zone), end: momentOf(midnight + DAY_MS, zone) };
}

/** Months start on the anchor's day and at its time, or on the last day of a shorter month. */
export function monthAt(ms, zone, anchor?) {
  const id = `${zone} ${anchor}`;
  const latest = months.get(id);
  if (latest?.start <= ms && ms < latest.end) return latest;
  const first = new Date(anchor === undefined ? 0 : localTime(anchor, zone));
  const year = new Date(ms).getUTCFullYear();
  const startOf = (month) => {
    const day = Math.min(first.getUTCDate(), new Date(Date.UTC(year, month + 1, 0)).getUTCDate());
    return momentOf(Date.UTC(year, month, day) + (first.getTime() % DAY_MS), zone);
  };
  let month = new Date(ms).getUTCMonth() + 1;
  while (startOf(month) > ms) month--;
  return months.set(id, { start: startOf(month), end: startOf(month + 1) }).get(id);
}
