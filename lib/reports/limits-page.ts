import type {
  GateDescription,
  LimitDescription,
  Quantity,
  RouteDescription,
} from '../gate/describe';
import { SCHEMA_CAP } from '../http/body/cap';
import { checkFields } from '../support/options';
import { formatSize } from '../support/size';
import { code, section, table, text } from './markdown';
import { headersSection, refusalsSection } from './wire-sections';

export interface LimitsPageOptions {
  /** The page's heading. Default: `'API limits'`. */
  title?: string;
}

/** The Markdown page that tells an API's customers its limits. Shadow limits stay out of it. */
export function limitsPage(
  gate: { describe(): GateDescription },
  options: LimitsPageOptions = {},
): string {
  checkFields(options, ['title'], "limitsPage's options");
  const api = withoutShadows(gate.describe());
  const sections = [
    `# ${text(options.title ?? 'API limits')}`,
    section(
      'Limits',
      limitsTable(api.limits, api.plans),
      'Windows follow UTC unless the table says otherwise. A request is charged to all of its ' +
        'limits or, if one has no room, to none. A request that is refused for its size or shape ' +
        'costs nothing.',
      sharesUnits(api) ? 'Limits that count the same unit are charged the same amount.' : '',
    ),
    section('Buckets', bucketsTable(api), 'Each request is counted in one bucket.'),
    section(
      'Ceilings',
      limitsTable(api.ceilings, api.plans),
      'These count every request, including those that are refused.',
    ),
    section('Routes', routesTable(api), ...routeNotes(api)),
    section('Lockouts', lockoutsTable(api)),
    headersSection(api),
    refusalsSection(api),
  ];
  return `${sections.filter(Boolean).join('\n\n')}\n`;
}

function withoutShadows(api: GateDescription): GateDescription {
  const enforced = (limits: GateDescription['limits']): GateDescription['limits'] =>
    Object.fromEntries(Object.entries(limits).filter(([, limit]) => !limit.shadow));
  return { ...api, limits: enforced(api.limits), ceilings: enforced(api.ceilings) };
}

function sharesUnits({ limits }: GateDescription): boolean {
  const spiltTo = Object.values(limits).map(({ spillTo }) => spillTo);
  const units = Object.entries(limits).flatMap(([name, { unit }]) =>
    unit && !spiltTo.includes(name) ? unit : [],
  );
  return new Set(units).size < units.length;
}

function limitsTable(limits: GateDescription['limits'], plans: readonly string[]): string {
  const isByPlan = Object.values(limits).some(({ limit, burst, overage }) =>
    [limit, burst, overage].some((it) => typeof it === 'object'),
  );
  const columns = isByPlan ? plans : ['Allowance'];
  return table(
    ['Limit', 'Window', ...columns.map(text), 'When spent', 'Counted'],
    Object.entries(limits).map(([name, limit]) => [
      code(name),
      windowOf(limit),
      ...columns.map((plan) => allowanceOf(limit, plan)),
      limit.spillTo === undefined ? '' : `draws on ${code(limit.spillTo)}`,
      text(limit.description ?? `Per ${limit.by.replace('key', 'caller')}`),
    ]),
  );
}

function windowOf({ kind, per, algorithm, timeZone, anchored, grants }: LimitDescription): string {
  if (grants) return 'until each grant expires';
  if (per === undefined) return 'at once';
  const notes = [
    algorithm === 'sliding' && 'sliding',
    algorithm === 'token-bucket' && (kind === 'once' ? 'for each id' : 'refilled steadily'),
    anchored && 'from your billing date',
    timeZone && `in ${timeZone === 'varies' ? 'your time zone' : text(timeZone)}`,
  ];
  const length = per.endsWith('ms') ? duration(parseInt(per) / 1000) : per;
  return [per === 'lifetime' ? 'never resets' : length, ...notes].filter(Boolean).join(', ');
}

function allowanceOf({ limit, burst, overage, unit }: LimitDescription, plan: string): string {
  const under = (amount: LimitDescription['limit']): string =>
    quantity(typeof amount === 'object' ? amount[plan] : amount);
  const extra = under(overage ?? 0);
  const parts = [
    under(limit),
    unit && under(limit) !== 'varies' && ` ${unit}`,
    burst !== undefined && ` (${under(burst)} at once)`,
    extra !== '0' && `, then ${extra === 'varies' ? 'some' : extra} overage`,
  ];
  return parts.filter(Boolean).join('');
}

function quantity(amount: Quantity): string {
  return amount.toLocaleString('en-US');
}

function bucketsTable({ buckets, limits }: GateDescription): string {
  const rows = Object.entries(buckets).map(([bucket, names]) => [
    code(bucket),
    names
      .filter((name) => Object.hasOwn(limits, name))
      .map(code)
      .join(', ') || 'none',
  ]);
  return table(['Bucket', 'Limits'], rows.length > 1 ? rows : []);
}

function routesTable(api: GateDescription): string {
  const hasBuckets = Object.keys(api.buckets).length > 1;
  const row = (name: string, route: RouteDescription): string[] => [
    name,
    hasBuckets ? bucketOf(route) : '',
    costOf(route, api),
    route.skip === true ? '' : amountsByLimit(route.reserve ?? {}, api),
    route.skip === true || !route.maxWaitMs ? '' : duration(route.maxWaitMs / 1000),
    bodyOf(route),
  ];
  // A `gate.route()` with no label has no known path, but what it sets must not pass for the default.
  const seen = new Set([row('Some routes', api.defaults).join()]);
  const rows = api.routes.flatMap(({ route: name, ...route }) => {
    const cells = row(name === null ? 'Some routes' : code(name), route);
    if (seen.has(cells.join())) return [];
    seen.add(cells.join());
    return [cells];
  });
  rows.push(row(rows.length > 0 ? 'All others' : 'All', api.defaults));
  return table(['Route', 'Bucket', 'Cost', 'Reserves', 'Waits up to', 'Body'], rows);
}

function routeNotes({ defaults, routes, maxUrlBytes }: GateDescription): string[] {
  const all = [defaults, ...routes];
  return [
    all.some(({ reserve }) => reserve) &&
      'A reserved amount must fit in its limit, and is held while the request runs. ' +
        'That limit is charged only what the request really uses.',
    all.some(({ maxWaitMs }) => maxWaitMs) &&
      'Where a route waits, a request that comes too fast is delayed until there is room. ' +
        'It is refused if there will be none in that time.',
    `A URL may be up to ${formatSize(maxUrlBytes)} long.`,
  ].filter((note) => note !== false);
}

function bucketOf({ bucket, skip }: RouteDescription): string {
  if (skip === true) return '';
  return bucket === null ? 'varies' : code(bucket);
}

function costOf({ cost, skip }: RouteDescription, api: GateDescription): string {
  if (skip === true) return 'free';
  if (typeof cost !== 'object') return quantity(cost);
  const named = amountsByLimit(cost, api);
  return named === '' ? '1' : `${named}; otherwise 1`;
}

function amountsByLimit(amounts: Record<string, Quantity>, { limits }: GateDescription): string {
  return Object.entries(amounts)
    .filter(([name]) => Object.hasOwn(limits, name))
    .map(([name, amount]) => `${code(name)}: ${quantity(amount)}`)
    .join(', ');
}

function bodyOf({ maxBodyBytes, maxUploadBytes, schema }: RouteDescription): string {
  if (maxBodyBytes === 'empty') return 'none, or `{}`';
  const json = schema?.body === undefined ? [] : ['JSON'];
  const others = (schema?.otherTypes ?? []).map(code);
  if (maxBodyBytes !== undefined) {
    return `${[...json, ...others].join(' or ')} up to ${formatSize(maxBodyBytes)}`.trim();
  }
  return [
    ...json.map((type) => `${type} up to ${formatSize(SCHEMA_CAP.maxBytes)}`),
    ...(maxUploadBytes === undefined ? others : [`upload up to ${formatSize(maxUploadBytes)}`]),
  ].join(', or ');
}

function lockoutsTable({ lockouts }: GateDescription): string {
  const rows = Object.entries(lockouts).flatMap(([name, { keys }]) =>
    Object.entries(keys).map(([key, { attempts, withinSec, lockForSec }]) => [
      code(name),
      text(key),
      `${attempts} within ${duration(withinSec)}`,
      duration(lockForSec),
    ]),
  );
  return table(['Lockout', 'Locks', 'After failures', 'For'], rows);
}

function duration(seconds: number): string {
  const units = Object.entries({ day: 86_400, hour: 3600, minute: 60 });
  const [unit, size] = units.find(([, unitSec]) => seconds % unitSec === 0) ?? ['second', 1];
  return `${seconds / size} ${unit}${seconds === size ? '' : 's'}`;
}
