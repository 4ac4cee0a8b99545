// The answer to a change. It is shown once, on the page that the browser is sent to.
import { randomUUID } from 'node:crypto';
import type { IncomingMessage, ServerResponse } from 'node:http';
import type { Override } from '../charging/events';
import { effectOf, endOf } from './format';
import { ACTIONS, isAction, type Action } from './forms';
import { href, html, type Content } from './html';
import { keyText } from './parts';
import type { View } from './view';

const cookie = (id: string, value: string, seconds: number): string =>
  `quotagate-${id}=${value}; Max-Age=${seconds}; HttpOnly; SameSite=Strict`;

/** The address names a cookie that the page removes. So Back, a reload or a link shows no answer. */
export function redirectToAnswer(
  res: ServerResponse,
  query: URLSearchParams,
  done: Action,
  answer: NonNullable<View['answer']>,
): void {
  const id = randomUUID().slice(0, 8);
  res.appendHeader('Set-Cookie', cookie(id, answer, 60));
  const page = { ...Object.fromEntries(query), do: undefined, done, answer: id };
  res.writeHead(303, { Location: href(page) }).end();
}

export function takeAnswer(
  req: IncomingMessage,
  res: ServerResponse,
  query: URLSearchParams,
): View['answer'] {
  const cookies = req.headers.cookie?.matchAll(/quotagate-(\w+)=(done|repeat)/g) ?? [];
  const found = [...cookies].find(([, id]) => id === query.get('answer'));
  if (found) res.appendHeader('Set-Cookie', cookie(found[1], '', 0));
  return found?.[2] as View['answer'];
}

/** @param usage The key's usage as it has been read back, if the page has it. */
export function answerNotice(
  { answer, query, isDown }: View,
  key: string,
  overrides: readonly Override[],
  usage?: string,
): Content {
  const action = query.get('done');
  if (!answer || !isAction(action)) return;
  const subject = html`${query.get('limit') ?? ''} for ${keyText(key)}`;
  const effects = overrides.map((it) => `${effectOf(it)} ${endOf(it.until)}`);
  const state = [usage, ...(effects.length > 0 ? effects : ['No override'])].filter(Boolean);
  return html`<p class="notice" role="status">
    ${answer === 'done' ? html`${ACTIONS[action].done} ${subject}.` : html`This form had been carried out already, so ${subject} was not changed again.`}
    <b>Now:</b> ${isDown ? 'unknown' : state.join('. ')}.
  </p>`;
}
