import type { UsageRow } from '../operator/listing';
import { exact, timeOfDay } from './format';
import { href, html, type Content, type Html } from './html';
import type { Count } from './key-state';
import type { Listing } from './listings';
import type { Page } from './view';

/** A caller's text, which cannot change the direction of the text around it. */
export function keyText(key: string): Html {
  return html`<bdi class="key">${key}</bdi>`;
}

/** @param limit The limit that counts this key, if it is known. */
export function keyLink(key: string, limit?: string): Html {
  return html`<a href="${href({ key, limit, of: limit && key })}">${keyText(key)}</a>`;
}

export function callerOf({ key, hash = '', anonymous, grant }: UsageRow, limit: string): Html {
  const ofGrant = grant && html`<span class="muted">· ${keyText(grant)}</span>`;
  if (key !== null) return html`${keyLink(key, limit)} ${anonymous && tag('address')} ${ofGrant}`;
  return html`<span title="The store holds only a hash of this key">
    ${keyText(hash.slice(0, 10))} ${tag('hash')} ${ofGrant}
  </span>`;
}

export const grantsHint = (): Html =>
  hint('Only grants that have been used. Some may have expired.');

export function tag(text: string, tone: '' | 'good' | 'bad' | 'accent' = ''): Html {
  return html`<span class="tag ${tone}">${text}</span>`;
}

/** A bar that is full at `scale`. Its colour tells how near the caller is to their own limit. */
export function bar({ used, limit = Infinity }: Count, scale: number): Html {
  const tone = used >= limit ? 'excess' : used >= 0.8 * limit ? 'near' : 'base';
  const percent = used < scale ? used && Math.max(1, (100 * used) / scale) : 100;
  return html`<svg class="bar" aria-hidden="true">
    <rect class="${tone}" width="${percent.toFixed(1)}%" height="100%" rx="3" />
  </svg>`;
}

/** `812 of 1,000` */
export function usedOfLimit({ used, limit }: Count): Html {
  const ofLimit = limit === undefined ? 'used' : `of ${exact(limit)}`;
  return html`<span class="amount"
    ><b>${exact(used)}</b> <span class="muted">${ofLimit}</span></span
  >`;
}

export const limitCell = ({ limit }: Count): Content => limit !== undefined && exact(limit);

export const overageTag = ({ overage }: Count): Content =>
  !!overage && tag(`${exact(overage)} overage`, 'bad');

/** A heading, the class of its cells, and what each row shows under it. */
export type TableColumn<Row> = readonly [string, string, (row: Row) => Content];

export function table<Row>(rows: readonly Row[], ...given: (TableColumn<Row> | false)[]): Html {
  const columns = given.filter((column) => column !== false);
  const cells = (row: Row): Html[] =>
    columns.map(
      ([heading, kind, show]) =>
        html`<td class="${kind}" data-heading="${heading}">${show(row)}</td>`,
    );
  return html`<table>
    <thead>
      <tr>
        ${columns.map(([heading, kind]) => html`<th class="${kind}">${heading}</th>`)}
      </tr>
    </thead>
    <tbody>
      ${rows.map(
        (row) =>
          html`<tr>
            ${cells(row)}
          </tr>`,
      )}
    </tbody>
  </table>`;
}

export interface Field {
  readonly name: string;
  readonly label: string;
  readonly value?: string | null;
  readonly error?: string;
  readonly hasFocus?: boolean;
}

/** A labelled control, with its error beside it. `control` is given the attributes that join them. */
function field({ name, label, error, hasFocus }: Field, control: (attributes: Html) => Html): Html {
  const invalid = error && html`aria-invalid="true" aria-describedby="${name}-error"`;
  const focus = (error || hasFocus) && 'autofocus';
  return html`<div class="field">
    <label for="${name}">${label}</label>
    ${control(html`id="${name}" name="${name}" ${invalid} ${focus}`)}
    ${error && html`<p class="error" id="${name}-error">${error}</p>`}
  </div>`;
}

export function input(it: Field, type = 'text'): Html {
  const mode = it.name === 'amount' && html`inputmode="numeric"`;
  return field(
    it,
    (rest) => html`<input type="${type}" ${rest} ${mode} value="${it.value ?? ''}" />`,
  );
}

/** @param options The text of each, by its value. */
export function select(it: Field, options: Record<string, string>): Html {
  const items = Object.entries(options).map(
    ([value, text]) =>
      html`<option value="${value}" ${value === it.value && 'selected'}>${text}</option>`,
  );
  return field(
    it,
    (rest) =>
      html`<select ${rest}>
        ${items}
      </select>`,
  );
}

export const hint = (text: Content): Html => html`<p class="hint">${text}</p>`;

export const alert = (text: Content): Html => html`<p class="notice bad" role="alert">${text}</p>`;

export function empty(text: Content): Html {
  return html`<p class="empty">${text}</p>`;
}

export function readAt(listings: readonly Pick<Listing, 'problem' | 'readAtMs'>[]): string {
  const known = listings.filter(({ problem }) => problem === undefined);
  if (known.length === 0) return '';
  return `Read at ${timeOfDay(Math.min(...known.map(({ readAtMs }) => readAtMs)), true)}`;
}

export function messagePage(status: number, title: string, text: string): Page {
  const body = html`<h1>${title}</h1>
    <section class="card">${empty(text)}</section>`;
  return { status, title, body };
}
