import { optionError, show } from '../support/errors';
import type { Terms } from './bucket';
import type { GateLimit } from './compile-limit';
import { nameFor, type Cost } from './cost';
import type { GateConfig } from './gate-config';

/** Throws if a route's fixed cost and reserve are so large that it could only ever answer 403. */
export function checkFixedAmounts(
  config: GateConfig,
  settings: Terms & { readonly bucket?: unknown; readonly skip?: unknown },
  prefix: string,
): void {
  const { bucket, cost, reserve, skip } = settings;
  if (skip === true || (cost ?? reserve) === undefined) return;
  const problems = [...config.buckets.values()]
    .filter(({ name }) => typeof bucket !== 'string' || name === bucket)
    .map(({ limits }) => problemWith(limits, settings, config));
  if (problems.every(Boolean)) throw optionError(prefix + problems[0]);
}

function problemWith(
  limits: readonly GateLimit[],
  { cost, reserve }: Terms,
  config: GateConfig,
): string | undefined {
  const fixedFor = (limit: GateLimit, amounts: Cost | undefined): number => {
    if (typeof amounts !== 'object') return typeof amounts === 'number' ? amounts : 0;
    // An amount by name may be meant for the callers whose limit an override raises.
    if (config.overrides) return 0;
    const names = Object.keys(amounts).filter((name) => amounts[name] !== undefined);
    const name = nameFor(limit, names, config.limits);
    return name === undefined ? 0 : fixedFor(limit, amounts[name]);
  };
  const payers = limits.filter(
    ({ name }, i) => config.costNames.includes(name) && limits[i - 1]?.spillTo !== name,
  );
  const needOf = (limit: GateLimit): number => fixedFor(limit, cost) + fixedFor(limit, reserve);
  const tooSmall = payers.filter((limit) => needOf(limit) > mostOf(limit));
  if (tooSmall.length === 0) return undefined;

  const [limit] = tooSmall;
  const what = ['cost', 'reserve'].filter((_, i) => fixedFor(limit, [cost, reserve][i]) > 0);
  const problem = `a ${what.join(' and ')} of ${needOf(limit)} can never fit limit ${show(limit.name)}, which allows at most ${mostOf(limit)}`;
  // Limits of one unit share an amount, so naming one of them would not spare the other.
  const other = payers.find(
    (it) => !tooSmall.some((small) => nameFor(small, [it.name], config.limits)),
  );
  const fix =
    other && typeof cost === 'number' && !what.includes('reserve')
      ? `name the limits that should pay it, as in cost: ${show({ [other.name]: cost })}`
      : 'lower it, or raise the limit';
  return `${problem}; ${fix}`;
}

/** The most that one request can take on any plan, or `Infinity` if the options do not say. */
function mostOf({ options, amountsByPlan, isShadow, spillTo }: GateLimit): number {
  const varies = [options.limit, options.burst, options.overage].some(
    (amount) => typeof amount === 'function',
  );
  if (varies || isShadow || spillTo !== undefined) return Infinity;
  const amounts = amountsByPlan.map(
    ({ max, burst, overage = 0 }) =>
      (max === 0 || max === Infinity ? max : (burst ?? max)) + overage,
  );
  // A limit of 0 closes its routes on purpose.
  return Math.max(...amounts) || Infinity;
}
