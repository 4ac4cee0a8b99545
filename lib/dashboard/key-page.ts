import type { Override } from '../charging/events';
import { answerNotice } from './answer';
import { countName, effectOf, endOf, exact, moment, partOf, periodOf, summaryOf } from './format';
import { ACTIONS, actionForm, actionsFor, isAction, type Action, type Failure } from './forms';
import { href, html, type Content, type Html } from './html';
import { chosenCount, hasEnded, limitInForce, readKey } from './key-state';
import type { Count, LimitState } from './key-state';
import { matches } from './matches';
import { alert, bar, empty, hint, keyLink, keyText, limitCell, overageTag } from './parts';
import { grantsHint, readAt, table, tag, usedOfLimit } from './parts';
import { periodsPlot } from './plot';
import type { Page, View } from './view';

/** A link that opens a form, or nothing if that form is not offered. */
type FormLink = (action: Action, about?: Record<string, string | undefined>) => Content;

/** @param failure Of the form that was just posted. */
export async function keyPage(view: View, key: string, failure?: Failure): Promise<Page> {
  const { query } = view;
  const { caller, limits } = await readKey(view, key);
  const counting = limits.filter(({ mismatch }) => !mismatch);
  const chosen = counting.find(({ limit }) => limit.name === query.get('limit'));
  const isUnknown = !caller && counting.length > 0 && counting.every(hasNoTrace);
  const hasCards = !isUnknown || chosen !== undefined || query.has('anyway');
  const hasMore = counting.some(({ limit, listing, usage }) => !listing && (limit.keep || !usage));
  const listings = counting.flatMap(({ listing }) => listing ?? []);
  const isLive = counting.some(({ usage }) => usage);

  const body = html`${chosen && answerNotice(view, chosen.key, chosen.overrides, usageText(view, chosen))}
    ${failure && !(chosen && openAction(view, chosen)) && alert(failure.errors.form)}
    <div class="heading">
      <h1>${keyText(key)}</h1>
      ${hasMore && html`<a class="more" href="${href({ key, past: 'all' })}">Show past periods</a>`}
      <span class="muted">
        ${!view.isDown && (caller ? 'As this customer’s own headers show it.' : 'Only what the store knows.')}
        ${readAt(isLive ? [{ readAtMs: view.nowMs }, ...listings] : listings)}
      </span>
    </div>
    ${isUnknown && !view.answer && (await unknownKey(view, key, hasCards))}
    ${hasCards && html`<div class="cards periods">${counting.map((it) => card(view, key, it, failure))}</div>`}
    ${mismatches(limits)}`;
  return { title: `Key ${key}`, body, status: failure?.status };
}

/** The limits that cannot count the key, one line for each reason. */
function mismatches(limits: readonly LimitState[]): Content {
  return [...new Set(limits.map((it) => it.mismatch))].map((reason) => {
    const names = limits.filter((it) => it.mismatch === reason).map((it) => it.limit.name);
    return reason && hint(`Left out, as each ${reason}: ${names.join(', ')}.`);
  });
}

const hasNoTrace = ({ isAddress, listing, overrides }: LimitState): boolean =>
  !isAddress && !listing?.problem && !listing?.rows.length && overrides.length === 0;

async function unknownKey(view: View, key: string, hasCards: boolean): Promise<Html> {
  const subject = view.caller ? 'The app does not know this key, and it' : 'This key';
  return html`<section class="card" aria-label="Unknown key">
    <p><b>${subject} has no usage and no override.</b> Upper and lower case must match.</p>
    ${!hasCards && (await matches(view, key))}
    ${!hasCards && view.canWrite && html`<p><a href="${href({ key, anyway: 'yes' })}">Use this key anyway</a></p>`}
  </section>`;
}

/** The form that the page's address asks for, if it is offered on this limit. */
function openAction(view: View, state: LimitState): Action | undefined {
  const { query, canWrite, isDown } = view;
  const action = query.get('do');
  if (!canWrite || isDown || query.get('limit') !== state.limit.name || !isAction(action)) return;
  if (action === 'adjust' && !chosenCount(view, state)) return;
  if (action === 'lift' && !state.overrides.some((it) => partOf(it) === query.get('part'))) return;
  return actionsFor(view, state).find((it) => it === action);
}

function card(view: View, key: string, state: LimitState, failure?: Failure): Html {
  const { limit, overrides, current } = state;
  const open = openAction(view, state);
  const offered = view.canWrite && !view.isDown ? actionsFor(view, state) : [];
  const link: FormLink = (action, about) =>
    offered.includes(action) &&
    html`<a
      class="${about ? '' : 'button'}"
      href="${href({ key, limit: limit.name, do: action, of: state.key, ...about })}"
      aria-current="${String(action === open && !about)}"
      >${ACTIONS[action].label}</a
    >`;
  const hasOneCount = !limit.grants && current !== undefined && current.length < 2;
  const buttons = offered.filter((it) => it !== 'lift' && (it !== 'adjust' || hasOneCount));
  return html`<section class="card" aria-label="${limit.name}">
    <div class="heading">
      <h2><a href="${href({ limit: limit.name })}">${limit.name}</a></h2>
      <span class="muted">${summaryOf(limit)}</span>
    </div>
    ${state.key !== key && html`<p>Counted as ${keyLink(state.key, limit.name)}</p>`}
    ${currentUsage(state, link)} ${overrides.map((it) => overrideLine(it, link))}
    ${buttons.length > 0 && html`<div class="buttons">${buttons.map((it) => link(it))}</div>`}
    ${open && actionForm(view, open, state, failure)} ${keptPeriods(view, state, link)}
  </section>`;
}

function currentUsage(state: LimitState, link: FormLink): Content {
  const { limit, usage, current, listing } = state;
  if (current === undefined) {
    return empty(
      listing?.problem ?? 'Not read, since that needs a scan. “Show past periods” reads it.',
    );
  }
  const inForce = limitInForce(state);
  const total = (count: Count): Content => {
    const { used, reserved, reset } = count;
    const shown = { used, limit: inForce };
    return html`<p class="totals">
        ${usedOfLimit(shown)} ${overageTag(count)}
        ${!!reserved && tag(`${exact(reserved)} reserved`)}
        ${reset && html`<span class="muted">Resets ${moment(reset, true)}</span>`}
        ${current.length > 1 && count.start && link('adjust', { start: count.start, reset })}
      </p>
      ${inForce !== undefined && inForce < Infinity && bar(shown, inForce)}`;
  };
  if (limit.grants) return [usage && total(usage), grantsTable(current, !!usage, link)];
  return [
    current.length > 0 ? current.map(total) : total({ used: 0 }),
    current.length > 1 && hint('The store does not know which of these is in use.'),
    inForce === undefined && hint('The limit depends on the caller, and is not known here.'),
  ];
}

function grantsTable(grants: readonly Count[], isLive: boolean, link: FormLink): Content {
  if (grants.length === 0) return empty(isLive ? 'No live grants.' : 'No grant has been used.');
  return [
    table(
      grants,
      ['Grant', '', ({ grant = '' }) => keyText(grant)],
      ['Used', 'number', (it) => usedOfLimit(it)],
      isLive && ['Expires', 'number', ({ expires }) => (expires ? moment(expires) : 'Never')],
      ['', 'number', ({ grant }) => grant && link('adjust', { grant })],
    ),
    !isLive && grantsHint(),
  ];
}

function overrideLine(override: Override, link: FormLink): Html {
  const { block, until, note } = override;
  return html`<p>
    ${tag(effectOf(override), block ? 'bad' : 'accent')} ${endOf(until)}
    ${note && html`<bdi class="muted">· ${note}</bdi>`} ${link('lift', { part: partOf(override) })}
  </p>`;
}

function keptPeriods(
  { nowMs, query }: View,
  { limit, listing, usage }: LimitState,
  link: FormLink,
): Content {
  if (!limit.keep || !listing || listing.problem) return;
  const rows = listing.rows.filter(({ start }) => start);
  // A period keeps its first bounds, so after a change of time zone its end is only near the usage's.
  const gap = ({ reset = '' }: Count): number =>
    Math.abs(Date.parse(reset) - Date.parse(usage?.reset ?? ''));
  const inUse = usage?.used ? rows.toSorted((a, b) => gap(a) - gap(b))[0] : undefined;
  const isPast = (row: Count): boolean =>
    hasEnded(row, nowMs) || (usage !== undefined && row !== inUse);
  if (!rows.some(isPast)) return usage && hint('No earlier period has usage.');
  const status = (row: Count): Content =>
    !hasEnded(row, nowMs) && tag(isPast(row) ? 'no longer in use' : 'running');
  return html`${periodsPlot(limit, rows)}
    <details ${(query.has('past') || query.has('start')) && 'open'}>
      <summary>These periods as a table</summary>
      ${table(
        rows,
        ['Period', '', (row) => html`${periodOf(limit, row)} ${status(row)}`],
        ['Used', 'number', ({ used }) => html`<b>${exact(used)}</b>`],
        ['Included', 'number', limitCell],
        ['Overage', 'number', ({ overage }) => !!overage && exact(overage)],
        ['', 'number', ({ start, reset }) => link('adjust', { start, reset })],
      )}
    </details>`;
}

/** The usage that a change was about, in words. */
function usageText(view: View, state: LimitState): string {
  const count = chosenCount(view, state);
  const overage = count?.overage ? ` (${exact(count.overage)} overage)` : '';
  if (view.query.has('start') || view.query.has('grant')) {
    // A count of 0 is not listed.
    return count
      ? `${exact(count.used)} used in ${countName(state.limit, count)}${overage}`
      : '0 used';
  }
  const { used } = count ?? state.usage ?? {};
  const amount = limitInForce(state);
  const limit =
    amount === Infinity
      ? ' with no limit'
      : amount === undefined
        ? ''
        : ` of a limit of ${exact(amount)}`;
  return used === undefined ? '' : `${exact(used)} used${overage}${limit}`;
}
