// The forms on a key's page. changes.ts carries them out.
import { randomUUID } from 'node:crypto';
import type { Override } from '../charging/events';
import { parseInstant, rfc3339 } from '../counters/instant';
import { countName, effectOf, exact, moment, partOf } from './format';
import { href, html, type Content, type Html } from './html';
import { chosenCount, hasEnded, type Count, type LimitState } from './key-state';
import { isAdjustable, isBilled } from './limits';
import { input, keyText, select, type Field } from './parts';
import type { View } from './view';

/** Each form's button, and how the answer begins. The first three set that part of an override. */
export const ACTIONS = {
  add: { label: 'Add', done: 'Added to' },
  limit: { label: 'Set limit', done: 'Set the limit of' },
  block: { label: 'Block', done: 'Set a block on' },
  lift: { label: 'Lift', done: 'Lifted an override of' },
  adjust: { label: 'Correct', done: 'Corrected the usage of' },
  reset: { label: 'Reset', done: 'Reset the usage of' },
};
export type Action = keyof typeof ACTIONS;

export const isAction = (name: string | null): name is Action => Object.hasOwn(ACTIONS, name ?? '');

export const NEVER = 'never';
const HOURS = { '1 hour': 1, '1 day': 24, '2 days': 48, '7 days': 168, '30 days': 720 };

/** Why a posted form changed nothing. */
export interface Failure {
  readonly status: number;
  /** What was typed, unless the form must start again from what is now in force. */
  readonly posted?: URLSearchParams;
  /** By field. `form` is for the whole. */
  readonly errors: Partial<Record<FieldName | 'form', string>>;
}
type FieldName = 'amount' | 'way' | 'ends' | 'note';

export function actionsFor(view: View, state: LimitState): Action[] {
  const { limit, current } = state;
  const offered = {
    add: view.hasOverrides && !limit.grants,
    limit: view.hasOverrides && !limit.grants,
    block: view.hasOverrides,
    lift: state.overrides.length > 0,
    adjust: isAdjustable(limit),
    // Where a key has several counts that can be billed, each is corrected by itself.
    reset: !limit.grants && !(isAdjustable(limit) && current && current.length > 1),
  };
  return (Object.keys(offered) as Action[]).filter((name) => offered[name]);
}

/** The overrides that a form was opened on, as text. The change is refused if they then differ. */
export const overridesSeen = (overrides: readonly Override[]): string =>
  JSON.stringify(overrides, (_, value: unknown) => (value === Infinity ? null : value));

/** Text that no form of ours holds stands for no overrides. */
export function parseSeen(posted: URLSearchParams): Override[] {
  try {
    const seen = JSON.parse(posted.get('seen') ?? '') as Override[];
    return seen.map((it) => (it.limit === null ? { ...it, limit: Infinity } : it));
  } catch {
    return [];
  }
}

/** Each form that is sent to a browser has an id of its own, which starts with its time. */
export function postForm({ nowMs }: View, url: string, seen: string, content: Content): Html {
  return html`<form method="post" action="${url}" autocomplete="off">
    <input type="hidden" name="id" value="${nowMs}-${randomUUID()}" />
    <input type="hidden" name="seen" value="${seen}" />${content}
  </form>`;
}

export function actionForm(view: View, action: Action, state: LimitState, failure?: Failure): Html {
  const { query } = view;
  const { posted, errors = {} } = failure ?? {};
  const isUsage = action === 'adjust' || action === 'reset';
  const count = chosenCount(view, state);
  const part = action === 'lift' ? query.get('part') : action;
  const inForce = state.overrides.find((it) => partOf(it) === part);

  const first = action === 'block' ? 'ends' : /reset|lift/.test(action) ? 'note' : 'amount';
  const field = (name: FieldName, label: string, usual?: string): Field => {
    const value = posted?.get(name) ?? usual;
    return { name, label, value, error: errors[name], hasFocus: !failure && name === first };
  };
  const [ends, usualEnd] = endsOf(view, action, state, inForce, posted?.get('ends'));
  const fields = [
    action === 'add' && input(field('amount', 'Amount to add')),
    action === 'limit' && input(field('amount', 'New limit', inForce && exact(inForce.limit ?? 0))),
    action === 'adjust' && select(field('way', 'Change'), { less: 'Take off', more: 'Add' }),
    action === 'adjust' && input(field('amount', 'Amount')),
    !isUsage && action !== 'lift' && select(field('ends', 'Ends', usualEnd), ends),
    input(field('note', 'Note (optional)', action === 'lift' ? '' : inForce?.note)),
  ];

  const warning = isUsage
    ? usageWarning(view, action, state, count)
    : overrideWarning(action, state, inForce);
  const seen = isUsage
    ? `${count?.used ?? ''} ${count?.reset ?? ''} ${state.revision}`
    : overridesSeen(state.overrides);
  const key = query.get('key') ?? '';
  const url = href({ ...Object.fromEntries(query), of: state.key });
  return postForm(
    view,
    url,
    posted?.get('seen') ?? seen,
    html`<div class="fields action">
      ${errors.form && html`<p class="error" role="alert">${errors.form}</p>`}
      <p>${warning}</p>
      ${fields}
      <div class="buttons">
        <button class="${isUsage || action === 'block' ? 'danger' : 'primary'}">
          ${ACTIONS[action].label}
        </button>
        <a class="button" href="${href({ key })}">Cancel</a>
      </div>
    </div>`,
  );
}

/** The choices, and the usual one. Each is a moment, so it is the same whenever the form is sent. */
function endsOf(
  { nowMs }: View,
  action: Action,
  { limit, current }: LimitState,
  inForce: Override | undefined,
  posted?: string | null,
): [Record<string, string>, string] {
  const ends: Record<string, string> = { [NEVER]: 'When it is lifted' };
  // If more for a lifetime limit ended, what was spent of it would be taken from bought credits.
  if (limit.per === 'lifetime' && action !== 'block') return [ends, NEVER];
  const offer = (until: string, text: string): string =>
    (ends[until] = `${text}: ${moment(until)}`);
  const inHours = (hours: number): string => rfc3339(nowMs + hours * 3_600_000);
  if (posted && parseInstant(posted)) offer(posted, 'As chosen');
  for (const [text, hours] of Object.entries(HOURS)) offer(inHours(hours), `In ${text}`);
  const periodEnd = limit.kind === 'quota' && current?.length === 1 && current[0].reset;
  if (periodEnd) offer(periodEnd, 'With this period');
  if (inForce?.until) offer(inForce.until, 'As it is');
  const usual = (action === 'add' && periodEnd) || inHours(24);
  return [ends, inForce ? (inForce.until ?? NEVER) : usual];
}

function overrideWarning(action: Action, { limit, key }: LimitState, inForce?: Override): Content {
  if (action === 'block') {
    return html`This refuses only the requests of ${keyText(key)} that ${limit.name} counts. Routes
    without this limit stay open.`;
  }
  const changesBill = !inForce?.block && isBilled(limit);
  return [
    action === 'lift' && `This lifts “${inForce && effectOf(inForce)}”. `,
    action === 'limit' && 'This replaces the usual limit. What has been added stays on top. ',
    action === 'add' && 'This raises the limit until it ends. ',
    action === 'add' &&
      inForce &&
      `It comes on top of the ${exact(inForce.add ?? 0)} added before, and the end is for both. `,
    action !== 'lift' && limit.burst !== undefined && 'It changes the rate, and not the burst. ',
    changesBill && html`<b>It can change the bill,</b> for usage from now on.`,
  ];
}

function usageWarning(view: View, action: Action, { limit }: LimitState, count?: Count): Content {
  const lifetime = limit.per === 'lifetime' && 'Every credit that this key has spent comes back. ';
  const warning = isBilled(limit) && html`<b>This changes the bill.</b> `;
  if (!count || !isAdjustable(limit)) return [warning, lifetime, 'The usage goes back to 0.'];
  const overage = count.overage ? `, with ${exact(count.overage)} of overage` : '';
  return [
    warning,
    `The usage of ${countName(limit, count)} is ${exact(count.used)}${overage}. `,
    action === 'reset' && [lifetime || 'All of that is taken off. ', 'Later usage stays.'],
    action === 'adjust' && !!overage && 'What you take off comes from overage first. ',
    hasEnded(count, view.nowMs) && 'The period has ended, and may have been invoiced already.',
  ];
}
