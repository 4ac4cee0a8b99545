/** The only style that the page's Content Security Policy allows, so no element has its own. */
export const STYLE = `
:root {
  color-scheme: light dark;
  --page: #f6f7f9; --card: #fff; --line: #e3e6eb; --edge: #8a93a2; --text: #1b212c; --muted: #5d6777;
  --accent: #2b5fd0; --base: #5b88e8; --near: #e0a030; --bad: #c0362c; --excess: #e2604f; --good: #17724a;
}
@media (prefers-color-scheme: dark) {
  :root {
    --page: #101319; --card: #191d26; --line: #2a303c; --edge: #667085; --text: #e5e8ee; --muted: #9aa4b5;
    --accent: #8ab0ff; --base: #5583e0; --near: #d9a03f; --bad: #ff8f84; --excess: #e5695a; --good: #62cf9b;
  }
}
* { box-sizing: border-box; }
body { margin: 0; background: var(--page); color: var(--text); font: 15px/1.45 system-ui, sans-serif;
  font-variant-numeric: tabular-nums; overflow-wrap: anywhere; }
header, main, footer { padding: 12px max(16px, 50% - 580px); }
footer, .hint { color: var(--muted); font-size: 13px; }
h1, h2, p { margin: 0; }
h1 { font-size: 20px; }
h2 { font-size: 16px; }
b, h1, h2 { font-weight: 600; }
a { color: var(--accent); text-decoration: none; }
a:hover { text-decoration: underline; }
:focus-visible { outline: 2px solid var(--accent); outline-offset: 2px; }
.muted { color: var(--muted); font-weight: 400; }
.key { font-family: ui-monospace, monospace; font-size: 0.93em; white-space: pre-wrap; }

header { display: flex; flex-wrap: wrap; align-items: center; gap: 10px 24px; background: var(--card);
  border-bottom: 1px solid var(--line); }
nav { display: flex; gap: 4px; margin-right: auto; }
nav a { padding: 5px 10px; border-radius: 6px; color: var(--muted); }
nav a[aria-current=page] { background: var(--page); color: var(--text); }

main { display: grid; grid-template-columns: 100%; gap: 12px; }
.heading { display: flex; flex-wrap: wrap; align-items: baseline; justify-content: space-between; gap: 0 16px; }
main > .heading { margin-top: 12px; }
.heading .muted { font-size: 13px; }
.cards { display: grid; grid-template-columns: repeat(auto-fit, minmax(min(100%, 320px), 1fr)); gap: 12px; }
.card { display: flex; flex-direction: column; gap: 12px; padding: 16px 18px; background: var(--card);
  border: 1px solid var(--line); border-radius: 10px; }
.empty { margin: auto 0; padding: 20px 0; color: var(--muted); text-align: center; }
.totals { display: flex; flex-wrap: wrap; align-items: baseline; gap: 4px 24px; }
.totals b { font-size: 24px; }
.totals > .muted { margin-left: auto; font-size: 13px; }
.amount, .number { white-space: nowrap; }
.tag, .notice { color: var(--muted); background: color-mix(in srgb, currentColor 11%, transparent); }
.tag { padding: 2px 9px; border-radius: 99px; font-size: 13px; white-space: nowrap; }
.notice { padding: 12px 18px; border-radius: 10px; }
.notice, .good { color: var(--good); }
.accent { color: var(--accent); }
.bad, .error { color: var(--bad); }

.base { --fill: var(--base); }
.near { --fill: var(--near); }
.excess { --fill: var(--excess); }
rect { fill: var(--fill, transparent); }
.legend { color: var(--muted); }
.legend::before { content: ''; display: inline-block; width: 9px; height: 9px; margin: 0 6px 0 4px;
  border-radius: 2px; background: var(--fill); }
.legend.limit::before { width: 16px; height: 4px; border-top: 1px dashed; border-radius: 0; }
.legends { display: flex; justify-content: end; gap: 12px; margin-bottom: -12px; font-size: 13px; }
.bar { display: block; width: 100%; height: 6px; border-radius: 3px; }
.card > .bar { background: var(--line); }
.top { display: grid; gap: 10px; margin: 0; padding: 0; }
.top li { display: grid; grid-template-columns: minmax(0, 1fr) auto; gap: 2px 12px; font-size: 14px; }
.top li > :first-child, .top .key { overflow: hidden; text-overflow: ellipsis; white-space: nowrap; }
.top li > :last-child { grid-column: 1 / -1; }
.plot { display: grid; flex: 1 0 180px; padding: 8px 10px 24px 46px; }
.plot svg { width: 100%; height: 100%; overflow: visible; }
.plot text { fill: var(--muted); font-size: 12px; }
.plot g:hover .hover { fill: var(--line); opacity: 0.5; }
.grid { stroke: var(--line); }
.limit { stroke: var(--muted); stroke-dasharray: 4 3; }

table { width: 100%; border-collapse: collapse; font-size: 14px; }
th { color: var(--muted); font-size: 13px; font-weight: 400; text-align: left; white-space: nowrap; }
th, td { padding: 7px 16px 7px 0; }
td { border-top: 1px solid var(--line); }
tr > :last-child { padding-right: 0; }
.number { text-align: right; }
.bars { width: 18%; }
.more { margin-right: auto; }
.period { text-align: right; }
.note { width: 30%; }
td input[name='note'] { width: 6em; margin: 2px 0; }
.matches { display: flex; flex-wrap: wrap; gap: 4px 16px; }
td:first-child { min-width: 9em; }
td:not(:first-child, .note) { overflow-wrap: normal; }
.top small:has(.tag) { grid-column: 1 / -1; text-align: right; }
summary { color: var(--muted); font-size: 13px; cursor: pointer; }

input, select, button, .button { height: 34px; padding: 0 12px; border: 1px solid var(--edge);
  border-radius: 6px; background: var(--card); color: inherit; font: inherit; }
button, .button { display: inline-flex; align-items: center; border-color: var(--line); font-size: 14px;
  white-space: nowrap; cursor: pointer; }
button:hover, .button:hover, .button[aria-current=true] { border-color: var(--accent); text-decoration: none; }
.primary, .danger { border-color: transparent; background: var(--accent); color: var(--card); }
.danger { background: var(--bad); }
.fields, .buttons { display: flex; flex-wrap: wrap; align-items: start; gap: 8px; }
.fields { gap: 12px; }
.fields > p, .action > .buttons { flex-basis: 100%; }
.fields:not(.action) > .buttons { margin-top: auto; }
.card > .buttons { margin-top: auto; }
.field { display: grid; flex: 0 1 260px; grid-template-columns: 100%; min-width: 0; gap: 3px; }
.action .field { flex: 1 1 300px; }
.field label { color: var(--muted); }
.field label, .field .error { font-size: 13px; }
[aria-invalid] { border-color: var(--bad); }
.action { padding: 14px; border-radius: 8px; background: var(--page); }

/* The second half of a double click lands on the next page. It must not press what is there. */
form[method=post] button, main:has(> .notice) { animation: ignore-clicks 0.7s step-end; }
@keyframes ignore-clicks { from { pointer-events: none; } }

@media (min-width: 860px) {
  .activity { grid-template-columns: 3fr 2fr; }
  .periods { grid-template-columns: 1fr 1fr; }
  .periods > :has(.plot, form), .periods > :only-child { grid-column: 1 / -1; }
}
@media (max-width: 859px) {
  .activity, .periods { grid-template-columns: 100%; }
  thead, td:empty, td.bars { display: none; }
  tbody tr { display: flex; flex-wrap: wrap; align-items: baseline; gap: 4px 14px; padding: 10px 0;
    border-top: 1px solid var(--line); }
  td { max-width: 100%; padding: 0; border: 0; }
  td:first-child, td.note, td.period { flex-basis: 100%; text-align: left; }
  td:not(:first-child)::before { content: attr(data-heading) ' '; color: var(--muted); font-size: 13px; }
  td[data-heading=''] { margin-left: auto; }
  td[data-heading='']::before { display: none; }
}
@media (max-width: 600px) {
  header > b { flex: 1 1 50%; }
  header nav, header form { order: 1; }
  header form { flex: 1 1 100px; }
  header { gap: 10px; }
  .button { padding: 0 6px; }
  .buttons { gap: 5px; }
  .totals > .muted { margin-left: 0; }
  header input { width: 100%; }
  .field { flex-basis: 100%; }
}
`;
