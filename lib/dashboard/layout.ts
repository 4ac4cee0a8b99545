import { createHash } from 'node:crypto';
import type { ServerResponse } from 'node:http';
import { href, html, Html } from './html';
import { alert, tag } from './parts';
import { STYLE } from './style';
import type { Page, View } from './view';

const STYLE_ELEMENT = new Html(`<style>${STYLE}</style>`);

/** For every answer. No script may run, nothing may be loaded, and no site may frame the page. */
export const HEADERS = new Map([
  [
    'Content-Security-Policy',
    `default-src 'none'; style-src 'sha256-${createHash('sha256').update(STYLE).digest('base64')}'; ` +
      "form-action 'self'; frame-ancestors 'none'; base-uri 'none'",
  ],
  ['Cache-Control', 'no-store'],
  ['X-Content-Type-Options', 'nosniff'],
  // Keys are in the URLs. With `no-referrer`, a browser would hide the `Origin` of our own forms.
  ['Referrer-Policy', 'same-origin'],
]);

/** Without a `view`, the page tells nothing about the gate. */
export function sendPage(res: ServerResponse, page: Page, view?: View): void {
  const { markup } = html`<!doctype html>
    <html lang="en">
      <head>
        <meta charset="utf-8" />
        <meta name="viewport" content="width=device-width, initial-scale=1" />
        <title>${page.title} · quotagate</title>
        ${STYLE_ELEMENT}
      </head>
      <body>
        ${view && header(view, page)}
        <main>${view?.isDown && OUTAGE} ${page.body}</main>
        ${view && html`<footer>Times are in UTC.</footer>`}
      </body>
    </html>`;
  res.statusCode = page.status ?? 200;
  res.setHeader('Content-Type', 'text/html; charset=utf-8');
  res.end(markup);
}

const OUTAGE = alert(
  html`<b>The store is down.</b> Usage cannot be read or changed until it is back. Overrides stay in
    force as this process last read them, and each limit follows its rule for outages.`,
);

function header({ gate, canWrite, isDown }: View, page: Page): Html {
  const link = (title: string, url: string): Html =>
    html`<a href="${url}" aria-current="${title === page.title ? 'page' : 'false'}">${title}</a>`;
  return html`<header>
    <b>quotagate <span class="muted">${gate.gateName}</span></b>
    <nav>${link('Overview', href())} ${link('Overrides', href({ page: 'overrides' }))}</nav>
    <span>
      ${!canWrite && tag('Read only')}
      ${isDown ? tag('Store down', 'bad') : tag('Store up', 'good')}
    </span>
    <form role="search">
      <input
        type="search"
        name="find"
        aria-label="Go to a key"
        placeholder="Go to a key"
        required
      />
    </form>
  </header>`;
}
