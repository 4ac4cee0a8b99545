import { setTimeout as sleep } from 'node:timers/promises';
import { MINUTE_MS, mostRefused, type Minute } from './activity';
import { exact, summaryOf, timeOfDay } from './format';
import { href, html, type Content, type Html } from './html';
import type { NamedLimit } from './limits';
import { INCLUDED, type Listing } from './listings';
import {
  bar,
  callerOf,
  empty,
  grantsHint,
  hint,
  keyLink,
  keyText,
  overageTag,
  readAt,
  usedOfLimit,
} from './parts';
import { plot } from './plot';
import type { Page, View } from './view';

const TOP = 5;
/** After this long the page goes out without the listings that are not ready. */
const PATIENCE_MS = 1500;

export async function overviewPage(view: View): Promise<Page> {
  const { activity, limits, listings } = view;
  const tooLate = sleep(PATIENCE_MS, undefined, { ref: false });
  // These are the listings that each limit's own page starts with, so one scan serves both.
  const tops = await Promise.all(
    limits.map((limit) => Promise.race([listings.get(view, limit, {}), tooLate])),
  );
  const minutes = activity.lastHour();
  const isWholeHour = activity.startedMs <= minutes[0].startMs;
  const since = isWholeHour ? 'in the last hour' : `since ${timeOfDay(activity.startedMs, true)}`;
  const body = html`<div class="heading">
      <h1>Requests ${since}</h1>
      <span class="muted">This process only${!isWholeHour && ', which started then'}</span>
    </div>
    <div class="cards activity">
      ${requestsCard(minutes, since)} ${refusalsCard(minutes, since)}
    </div>
    <div class="heading">
      <h1>Top consumers</h1>
      <span class="muted"
        >Used, of what is included in the running period.
        ${readAt(tops.filter((it) => it !== undefined))}</span
      >
    </div>
    <div class="cards">${limits.map((limit, i) => limitCard(limit, tops[i]))}</div>
    ${hint(INCLUDED)}`;
  return { title: 'Overview', body };
}

function requestsCard(minutes: readonly Minute[], since: string): Html {
  const total = (kind: 'admitted' | 'refused'): number =>
    minutes.reduce((sum, minute) => sum + minute[kind], 0);
  const columns = minutes.map(({ startMs, admitted, refused }) => ({
    startMs,
    endMs: startMs + MINUTE_MS,
    base: admitted,
    excess: refused,
    title: `${timeOfDay(startMs)}: ${exact(admitted)} admitted, ${exact(refused)} refused`,
    label: startMs % (15 * MINUTE_MS) === 0 ? timeOfDay(startMs) : undefined,
  }));
  return html`<section class="card" aria-label="Requests">
    <p class="totals">
      <span><b>${exact(total('admitted'))}</b> <span class="legend base">admitted</span></span>
      <span><b>${exact(total('refused'))}</b> <span class="legend excess">refused</span></span>
    </p>
    ${
      total('admitted') + total('refused') === 0
        ? empty(`No requests ${since}.`)
        : plot('Admitted and refused requests in each minute', columns)
    }
  </section>`;
}

function refusalsCard(minutes: readonly Minute[], since: string): Html {
  const atLeast = minutes.some((minute) => minute.hasDropped) && '≥ ';
  const items = mostRefused(minutes)
    .slice(0, TOP)
    .map(
      ({ caller, isCut, count, reasons }) =>
        html`<li>
          <span>${isCut ? keyText(`${caller}…`) : keyLink(caller)}</span>
          <b>${atLeast}${exact(count)}</b>
          <small class="muted"
            >${[...reasons].slice(0, TOP).map(([reason, times]) => html`<div>${reason}${reasons.size > 1 && `: ${exact(times)}`}</div>`)}</small
          >
        </li>`,
    );
  return html`<section class="card" aria-label="Most refused">
    <h2>Most refused</h2>
    ${
      items.length === 0
        ? empty(`Nobody was refused ${since}.`)
        : html`<ol class="top">
            ${items}
          </ol>`
    }
  </section>`;
}

function limitCard(limit: NamedLimit, listing: Listing | undefined): Html {
  return html`<section class="card" aria-label="${limit.name}">
    <div class="heading">
      <h2><a href="${href({ limit: limit.name })}">${limit.name}</a></h2>
      <span class="muted">${summaryOf(limit)}</span>
    </div>
    ${listing ? topConsumers(limit, listing) : empty(html`Still reading the store. <a href="${href()}">Reload</a>`)}
  </section>`;
}

function topConsumers(limit: NamedLimit, { rows, problem }: Listing): Content {
  if (problem) return empty(problem);
  if (rows.length === 0) return empty('No usage at the moment.');
  const items = rows
    .slice(0, TOP)
    .map(
      (row) =>
        html`<li>
          <span>${callerOf(row, limit.name)}</span> ${usedOfLimit(row)}
          ${row.overage ? html`<small>${overageTag(row)}</small>` : ''} ${bar(row, rows[0].used)}
        </li>`,
    );
  return html`<ol class="top">
      ${items}
    </ol>
    ${limit.grants && grantsHint()}`;
}
