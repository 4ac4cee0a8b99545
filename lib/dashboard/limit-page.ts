import { parseInstant } from '../counters/instant';
import { parseDuration, windowStart, type Duration } from '../counters/period';
import type { UsageRow } from '../operator/listing';
import { exact, moment, month, periodOf, summaryOf } from './format';
import { html, type Content, type Html } from './html';
import { hasEnded } from './key-state';
import type { NamedLimit } from './limits';
import { listOptionsOf, INCLUDED, MAX_ROWS, type Filter, type Listing } from './listings';
import { matches } from './matches';
import {
  bar,
  callerOf,
  empty,
  grantsHint,
  hint,
  input,
  keyLink,
  limitCell,
  readAt,
  select,
  table,
  tag,
  type Field,
} from './parts';
import type { Page, View } from './view';

const UNSEARCHED =
  'Upper and lower case must match. Keys that the store holds only as a hash were not searched: ' +
  'enter the whole key under “Go to a key”.';

/** What the page's form asks for, or what is wrong with it. */
export function filterOf({ query, nowMs }: View): Filter | string {
  const prefix = query.get('prefix')?.trim() || undefined;
  const [ended, time] = [query.get('ended'), query.get('at')];
  if (ended && time) return 'Choose a month or a time, not both.';
  if (!ended && !time) return { prefix };
  const ms = parseInstant(ended ? `${ended}-01T00:00:00Z` : `${time}:00Z`);
  if (ms === undefined || ms > nowMs) {
    return 'Enter a valid date and time that is not in the future.';
  }
  return ended ? { prefix, monthMs: ms } : { prefix, at: ms };
}

export async function limitPage(view: View, limit: NamedLimit): Promise<Page> {
  const { query } = view;
  const filter = filterOf(view);
  const error = typeof filter === 'string' ? filter : undefined;
  const listing = typeof filter !== 'string' && (await view.listings.get(view, limit, filter));
  const field = (name: string, label: string): Field => ({ name, label, value: query.get(name) });

  const body = html`<div class="heading">
      <h1>${limit.name}</h1>
      <span class="muted">${summaryOf(limit)}${limit.keep && `, kept for ${limit.keep}`}</span>
    </div>
    <section class="card">
      <form class="fields">
        <input type="hidden" name="limit" value="${limit.name}" />
        ${input(field('prefix', 'Key starts with'), 'search')}
        ${limit.keep && select(field('ended', 'Periods'), keptMonths(limit.keep, view.nowMs))}
        ${(limit.keep || error) && input({ ...field('at', 'Or those running at'), error }, 'datetime-local')}
        <div class="buttons">
          <button class="primary">Show</button>
          <button name="page" value="csv">Download CSV</button>
        </div>
      </form>
      ${listing && (await consumers(view, limit, filter as Filter, listing))}
    </section>
    ${listing && hint(readAt([listing]))}`;
  return { title: limit.name, body, status: error ? 400 : 200 };
}

/** A month is offered while every period that ended in it is kept. */
function keptMonths(keep: string, nowMs: number): Record<string, string> {
  const oldestMs = nowMs - parseDuration(keep as Duration, 'keep');
  const months: Record<string, string> = { '': 'Running' };
  for (let ms = windowStart('month', nowMs); ms >= oldestMs; ms = windowStart('month', ms, -1)) {
    months[new Date(ms).toISOString().slice(0, 7)] = `Ended in ${month(ms)}`;
  }
  return months;
}

async function consumers(
  view: View,
  limit: NamedLimit,
  filter: Filter,
  listing: Listing,
): Promise<Content> {
  const { rows, problem } = listing;
  const { prefix, monthMs } = filter;
  if (problem) return empty(problem);
  const totals = monthMs !== undefined && monthTotals(filter, listing);
  const unsearched = prefix && hint(UNSEARCHED);
  if (rows.length === 0) {
    if (!prefix) return [totals, empty('No usage in these periods.')];
    const none = empty(html`Found no key that starts with ${keyLink(prefix)}.`);
    return [totals, none, await matches(view, prefix), unsearched];
  }
  const has = (name: keyof UsageRow): boolean => rows.some((row) => row[name]);
  const period = (row: UsageRow): Html =>
    html`${periodOf(limit, row)} ${row.reset && !hasEnded(row, view.nowMs) && tag('running')}`;
  return [
    totals,
    table(
      rows,
      ['Key', '', (row) => callerOf(row, limit.name)],
      ['', 'bars', (row) => bar(row, rows[0].used)],
      ['Used', 'number', ({ used }) => html`<b>${exact(used)}</b>`],
      has('limit') && ['Included', 'number', limitCell],
      has('overage') && ['Overage', 'number', ({ overage }) => !!overage && exact(overage)],
      has('reset') && ['Period', 'period muted', period],
    ),
    rows.length === MAX_ROWS && empty(`These are the top ${MAX_ROWS}. The CSV has every key.`),
    has('limit') && hint(INCLUDED),
    limit.grants && grantsHint(),
    unsearched,
  ];
}

function monthTotals(filter: Filter, { totals, readAtMs }: Listing): Html {
  const { endedAfter, endedBy } = listOptionsOf(filter, readAtMs) as Record<string, string>;
  return html`<section aria-label="Totals">
    <p class="totals">
      <span><b>${exact(totals.overage)}</b> overage</span>
      <span><b>${exact(totals.used)}</b> used</span>
      <span><b>${exact(totals.periods)}</b> finished period${totals.periods !== 1 && 's'}</span>
      ${Date.parse(endedBy) === readAtMs && tag('The month is not over', 'accent')}
    </p>
    <p class="hint">
      Periods that reset after ${moment(endedAfter, true)}, up to and including
      ${moment(endedBy, true)}${filter.prefix && ', of the keys found'}.
    </p>
  </section>`;
}
