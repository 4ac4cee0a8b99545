import type { Override, OverrideEvent } from '../charging/events';
import { answerNotice } from './answer';
import { effectOf, endOf, exact, partOf } from './format';
import { overridesSeen, postForm, type Failure } from './forms';
import { href, html, type Html } from './html';
import { overridesOf, readOverrides } from './key-state';
import { isBilled, type NamedLimit } from './limits';
import { MAX_ROWS, UNKNOWN } from './listings';
import { alert, empty, hint, input, keyLink, messagePage, table, tag } from './parts';
import type { Page, View } from './view';

type Row = OverrideEvent<Override>;

const NOTE_INPUT = html`<input
  name="note"
  size="10"
  placeholder="Note"
  aria-label="Note (optional)"
/>`;

/** @param failure Of the Lift that was just posted. */
export async function overridesPage(view: View, failure?: Failure): Promise<Page> {
  const { query } = view;
  if (!view.hasOverrides) {
    const advice = 'Overrides are off. Set overrides: true on the gate to add, raise and block.';
    return messagePage(200, 'Overrides', advice);
  }
  const all = await readOverrides(view);
  if (all === undefined) return messagePage(200, 'Overrides', UNKNOWN);
  const search = query.get('search')?.trim() ?? '';
  const found = all.filter(({ key, override }) =>
    [key, override.note].some((text) => text?.toLowerCase().includes(search.toLowerCase())),
  );
  const canLift = view.canWrite && !view.isDown;
  const limitOf = (row: Row): NamedLimit | undefined =>
    view.limits.find((it) => it.name === row.limit);
  const changesBill = (row: Row): boolean => {
    const limit = limitOf(row);
    return !row.override.block && limit !== undefined && isBilled(limit);
  };
  const limitLink = (row: Row): Html =>
    limitOf(row)
      ? html`<a href="${href({ limit: row.limit })}">${row.limit}</a>`
      : html`${row.limit} ${tag('removed')}`;
  const liftButton = ({ limit, key, override }: Row): Html =>
    postForm(
      view,
      href({ page: 'overrides', search, limit, of: key, do: 'lift', part: partOf(override) }),
      overridesSeen(overridesOf(all, limit, key)),
      html`${changesBill({ limit, key, override }) && NOTE_INPUT}
        <button aria-label="Lift “${effectOf(override)}” on ${limit} for ${key}">Lift</button>`,
    );

  const list = html`<form class="fields">
      <input type="hidden" name="page" value="overrides" />
      ${input({ name: 'search', label: 'Key or note contains', value: search }, 'search')}
      <div class="buttons"><button class="primary">Show</button></div>
    </form>
    ${canLift && found.some(changesBill) && hint('Lifting a quota’s limit, or what was added to it, can change the bill for usage from now on.')}
    ${
      found.length === 0
        ? empty('No override matches.')
        : table(
            found.slice(0, MAX_ROWS),
            ['Key', '', ({ key, limit }) => keyLink(key, limit)],
            ['Limit', '', limitLink],
            ['Effect', '', ({ override: it }) => tag(effectOf(it), it.block ? 'bad' : 'accent')],
            ['Lasts', '', ({ override: { until } }) => endOf(until)],
            ['Note', 'note muted', ({ override: { note } }) => note && html`<bdi>${note}</bdi>`],
            canLift && ['', 'number', liftButton],
          )
    }
    ${
      found.length > MAX_ROWS &&
      empty(`These are ${MAX_ROWS} of ${exact(found.length)}. Search to find the others.`)
    }`;

  const key = query.get('of') ?? '';
  const body = html`${answerNotice(view, key, overridesOf(all, query.get('limit'), key))}
    ${failure && alert([keyLink(key), ': ', failure.errors.form])}
    <div class="heading">
      <h1>Overrides</h1>
      <span class="muted">${exact(all.length)} in force</span>
    </div>
    <section class="card">
      ${all.length > 0 ? list : empty('No overrides are in force. Go to a key to set one.')}
    </section>`;
  return { title: 'Overrides', body, status: failure?.status };
}
