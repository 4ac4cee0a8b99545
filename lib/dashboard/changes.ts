// Carries out a posted form: once, and only if what it showed still holds.
import { parseInstant } from '../counters/instant';
import { DAY_MS } from '../counters/period';
import { exact, partOf } from './format';
import { actionsFor, NEVER, parseSeen, type Action, type Failure } from './forms';
import { chosenCount, chosenPeriod, hasEnded, readKey, type LimitState } from './key-state';
import { isAdjustable, type NamedLimit } from './limits';
import { problemOf } from './listings';
import { chosenLimit, type View } from './view';

const MAX_NOTE_LENGTH = 200;
/** The gate remembers a form's id for a day, so an older form could be carried out again. */
const MAX_FORM_AGE_MS = DAY_MS / 2;

class NotChanged extends Error {
  constructor(readonly failure: Failure) {
    super();
  }
}

const invalid = (posted: URLSearchParams, errors: Failure['errors']): NotChanged =>
  new NotChanged({ status: 400, posted, errors });

const outdated = (why: string): NotChanged =>
  new NotChanged({
    status: 409,
    errors: { form: `Nothing was changed, because ${why}. This page shows what holds now.` },
  });

/** A posted form. `once` is its id. */
interface Form {
  readonly action: Action;
  readonly posted: URLSearchParams;
  readonly once: string;
  readonly note: string | undefined;
}

/** It rejects if the store fails. */
export async function submit(
  view: View,
  action: Action,
  posted: URLSearchParams,
): Promise<'done' | 'repeat' | Failure> {
  const once = posted.get('id') ?? '';
  const note = posted.get('note')?.trim() || undefined;
  try {
    return (await carryOut(view, { action, posted, once, note })) ? 'done' : 'repeat';
  } catch (error) {
    if (error instanceof NotChanged) return error.failure;
    if ((error as { code?: string })?.code === 'QUOTAGATE_CONFLICT') {
      const changed = action === 'adjust' || action === 'reset' ? 'usage' : 'override';
      return outdated(`the ${changed} has changed since the form was opened`).failure;
    }
    return { status: 400, posted, errors: { form: problemOf(error) } };
  } finally {
    view.listings.forget(view.query.get('limit') ?? '');
  }
}

/** False if the form has been carried out before. */
async function carryOut(view: View, form: Form): Promise<boolean> {
  const { action, posted, once, note } = form;
  const isRecent = Math.abs(view.nowMs - parseInt(once)) < MAX_FORM_AGE_MS;
  if (!isRecent) throw outdated('the form is more than 12 hours old');
  if (note && note.length > MAX_NOTE_LENGTH) {
    throw invalid(posted, { note: `Use at most ${MAX_NOTE_LENGTH} characters.` });
  }
  if (action === 'lift') return lift(view, form);

  const limit = chosenLimit(view) as NamedLimit;
  const [state] = (await readKey(view, view.query.get('key') ?? '', [limit])).limits;
  if (state.mismatch) {
    throw invalid(posted, {
      form: `Nothing was changed, because ${limit.name} ${state.mismatch}.`,
    });
  }
  if (!actionsFor(view, state).includes(action)) throw outdated('the form no longer applies');
  return (action === 'adjust' || action === 'reset' ? changeUsage : setOverride)(view, state, form);
}

/** It takes the limit's name and the key as they are stored, since an override can outlast its limit. */
async function lift({ gate, query }: View, { posted, once, note }: Form): Promise<boolean> {
  const expected = parseSeen(posted);
  const part = expected.map(partOf).find((it) => it === query.get('part'));
  if (part === undefined) throw outdated('there is no such override');
  const [name, key] = [query.get('limit') ?? '', query.get('of') ?? ''];
  return gate.override(name, key, { [part]: null, note }, { expected, once });
}

async function setOverride(
  { gate, nowMs }: View,
  { limit, key }: LimitState,
  { action, posted, once, note }: Form,
): Promise<boolean> {
  const expected = parseSeen(posted);
  const added = expected.find((it) => it.add)?.add ?? 0;
  const part =
    action === 'block'
      ? { block: true as const }
      : action === 'add'
        ? { add: added + amountIn(posted, 1) }
        : { limit: posted.get('amount') === exact(Infinity) ? Infinity : amountIn(posted, 0) };
  const until = posted.get('ends') === NEVER ? undefined : (parseInstant(posted.get('ends')) ?? 0);
  if (until !== undefined && until <= nowMs) {
    throw invalid(posted, { ends: 'Choose an end that is in the future.' });
  }
  return gate.override(limit.target, key, { ...part, until, note }, { expected, once });
}

async function changeUsage(view: View, state: LimitState, form: Form): Promise<boolean> {
  const { gate, nowMs } = view;
  const { limit, key, caller } = state;
  const { action, posted, once, note } = form;
  if (action === 'reset' && !(await canAdjust(view, state, once))) {
    return gate.reset(limit.target, caller ?? key, { note, once });
  }
  const count = chosenCount(view, state);
  const [usedText, reset, revision] = (posted.get('seen') ?? '').split(' ');
  const seen = parseInt(usedText);
  // Requests add to a running count all the time. Any other difference is news to the operator.
  const isAsSeen =
    count !== undefined &&
    (!reset || reset === count.reset) &&
    (hasEnded(count, nowMs) ? count.used === seen : count.used >= seen);

  const isMore = action === 'adjust' && posted.get('way') === 'more';
  const amount = action === 'reset' ? seen : amountIn(posted, 1);
  if (isAsSeen && amount === 0) throw outdated('the form showed no usage to reset');
  if (isAsSeen && !isMore && amount > count.used) {
    throw invalid(posted, { amount: `Only ${exact(count.used)} has been used.` });
  }
  const at = chosenPeriod(view.query) ?? (count?.start ? count : count?.reset && nowMs);
  const grant = view.query.get('grant') ?? undefined;
  const options = { at, grant, once, note, revision: parseInt(revision) || 0 };
  // An adjustment of 0 only asks whether it was this form that made the difference.
  const change = !isAsSeen ? 0 : isMore ? amount : -amount;
  const { repeated } = await gate.adjust(limit.target, caller ?? key, change, options);
  if (isAsSeen || repeated) return !repeated;
  throw outdated('the usage or its period has changed since the form was opened');
}

/** A store with only the four methods lists nothing, and rejects an adjustment that has `once`. */
async function canAdjust({ gate }: View, state: LimitState, once: string): Promise<boolean> {
  const { limit, current, caller, usage } = state;
  if (!isAdjustable(limit) || current === undefined) return false;
  if (!caller || !usage) return true;
  return (
    typeof (await gate.adjust(limit.target, caller, 0, { once }).catch(problemOf)) !== 'string'
  );
}

function amountIn(posted: URLSearchParams, least: number): number {
  const text = posted.get('amount')?.trim() ?? '';
  // Separators are allowed only between thousands, so that `1,5` is not read as 15.
  const isNumber = /^(\d+|\d{1,3}([, _]\d{3})+)$/.test(text);
  const amount = Number(text.replace(/\D/g, ''));
  if (isNumber && amount >= least && Number.isSafeInteger(amount)) return amount;
  throw invalid(posted, { amount: `Enter a whole number from ${least}, such as 10,000.` });
}
