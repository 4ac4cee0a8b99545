import { exact, moment, monthOf, periodOf, rounded, timeOfDay } from './format';
import { html, type Html } from './html';
import type { Count } from './key-state';
import type { NamedLimit } from './limits';

/** One stretch of time, with its amounts stacked: `base` below, and `excess` on top. */
export interface Column {
  readonly startMs: number;
  readonly endMs: number;
  readonly base: number;
  readonly excess: number;
  /** Drawn as a line across the column, if it is within the plot. */
  readonly limit?: number;
  /** Shown on hover. */
  readonly title: string;
  /** Shown on the time axis. */
  readonly label?: string;
}

/**
 * A column chart over time, oldest first. Positions are percentages, so that it fills any width
 * while its text keeps one size.
 */
export function plot(description: string, columns: readonly Column[]): Html {
  const top = 2 * roundUp(Math.max(...columns.map(({ base, excess }) => base + excess)) / 2);
  const firstMs = columns[0].startMs;
  const spanMs = Math.max(...columns.map(({ endMs }) => endMs)) - firstMs;
  const percent = (share: number): string => `${(100 * share).toFixed(2)}%`;
  const y = (amount: number): string => percent(1 - amount / top);

  const grid = [0, top / 2, top].map(
    (amount) =>
      html`<line x2="100%" y1="${y(amount)}" y2="${y(amount)}" class="grid" />
        <text x="-8" y="${y(amount)}" dy="4" text-anchor="end">${rounded(amount)}</text>`,
  );
  const drawn = columns.map(({ startMs, endMs, base, excess, limit = Infinity, title, label }) => {
    const width = (endMs - startMs) / spanMs;
    const x = (share: number): string => percent((startMs - firstMs) / spanMs + share * width);
    const rect = (kind: string, from: number, amount: number): Html | false =>
      amount > 0 &&
      html`<rect
        class="${kind}"
        x="${x(0.15)}"
        y="${y(from + amount)}"
        width="${percent(0.7 * width)}"
        height="${percent(amount / top)}"
      />`;
    return html`<g>
      <title>${title}</title>
      ${[rect('hover', 0, top), rect('base', 0, base), rect('excess', base, excess)]}
      ${
        limit <= top &&
        html`<line x1="${x(0)}" x2="${x(1)}" y1="${y(limit)}" y2="${y(limit)}" class="limit" />`
      }
      ${label && html`<text x="${x(0.5)}" y="100%" dy="18" text-anchor="middle">${label}</text>`}
    </g>`;
  });
  return html`<div class="plot">
    <svg role="img" aria-label="${description}">${grid}${drawn}</svg>
  </div>`;
}

/** A key's kept periods, which are given newest first. */
export function periodsPlot(limit: NamedLimit, rows: readonly Count[]): Html {
  const labelEvery = Math.ceil(rows.length / 2);
  const columns = rows.map((row, i): Column => {
    const { used, overage = 0, start = '', reset = '' } = row;
    const startMs = Date.parse(start);
    const begins =
      limit.kind === 'quota' ? moment(start).replace(/ \d{4}/, '') : timeOfDay(startMs);
    return {
      startMs,
      endMs: Date.parse(reset),
      base: used - overage,
      excess: overage,
      limit: row.limit,
      title: `${periodOf(limit, row)}: ${exact(used)}`,
      label:
        i % labelEvery === Math.floor(labelEvery / 2) ? (monthOf(limit, row) ?? begins) : undefined,
    };
  });
  return html`<p class="legends">
      <span class="legend base">used</span>
      ${rows.some((row) => row.overage) && html`<span class="legend excess">overage</span>`}
      ${rows.some(({ limit = Infinity }) => limit < Infinity) && html`<span class="legend limit">included</span>`}
    </p>
    ${plot('Usage in each kept period', columns.reverse())}`;
}

/** The next whole number that makes a good label, such as 150 or 8,000. */
function roundUp(amount: number): number {
  const power = 10 ** Math.floor(Math.log10(Math.max(1, amount)));
  const factor = [1, 1.5, 2, 2.5, 3, 4, 5, 6, 8].find((it) => it * power >= amount) ?? 10;
  return Math.ceil(factor * power);
}
