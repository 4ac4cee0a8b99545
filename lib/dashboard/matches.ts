import { html, type Content } from './html';
import { readOverrides } from './key-state';
import { looksLike } from './listings';
import { keyLink } from './parts';
import type { View } from './view';

const MAX_MATCHES = 10;

/** Offers the keys in use that look like `text`, from every limit and from the overrides. */
export async function matches(view: View, text: string): Promise<Content> {
  const listings = view.limits.map((limit) => view.listings.get(view, limit, { like: text }));
  const [overrides = [], ...found] = await Promise.all([readOverrides(view), ...listings]);
  const keys = [...found.flatMap(({ rows }) => rows), ...overrides].flatMap(({ key }) =>
    key !== null && looksLike(key, text) ? key : [],
  );
  const closest = [...new Set(keys)].sort((a, b) => a.length - b.length).slice(0, MAX_MATCHES);
  return (
    closest.length > 0 &&
    html`<p class="matches">Similar keys: ${closest.map((key) => html`${keyLink(key)} `)}</p>`
  );
}
