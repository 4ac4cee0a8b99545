import type { Usage } from '../limiter/usage';
import type { GateRequest } from '../support/callback';
import { optionError } from '../support/errors';
import { checkChoice } from '../support/options';

export const FAMILIES = ['x-ratelimit', 'x-quota', 'ietf-6', 'ietf-10'] as const;

/** Gives headers of the app's own from a gate's usage. Those that are `undefined` are left out. */
export type HeadersFromUsage<LimitName extends string = string> = (
  usage: Usage<LimitName>,
  req: GateRequest,
) => Record<string, string | number | undefined>;

type Family<LimitName extends string> = (typeof FAMILIES)[number] | HeadersFromUsage<LimitName>;

export interface HeaderOptions<LimitName extends string = string> {
  /** Which headers report usage, or `false` for none. Default: `['x-ratelimit', 'x-quota']`. */
  headers?: Family<LimitName> | readonly Family<LimitName>[] | false;
}

/** The families that a gate sends. */
export interface HeaderFormat extends Readonly<Record<(typeof FAMILIES)[number], boolean>> {
  readonly custom: readonly HeadersFromUsage[];
  /** Whether it has an IETF family or a custom one. */
  readonly hasOthers: boolean;
}

export function compileFormat({
  headers = ['x-ratelimit', 'x-quota'],
}: HeaderOptions): HeaderFormat {
  const families = headers === false ? [] : [headers].flat();
  for (const family of families) {
    if (typeof family !== 'function') checkChoice(family, FAMILIES, 'each of headers');
  }
  if (families.includes('ietf-6') && families.includes('ietf-10')) {
    throw optionError(
      "headers cannot have both 'ietf-6' and 'ietf-10', whose RateLimit-Policy differs",
    );
  }
  return {
    'x-ratelimit': families.includes('x-ratelimit'),
    'x-quota': families.includes('x-quota'),
    'ietf-6': families.includes('ietf-6'),
    'ietf-10': families.includes('ietf-10'),
    custom: families.filter((family) => typeof family === 'function'),
    hasOthers: families.some((family) => family !== 'x-ratelimit' && family !== 'x-quota'),
  };
}
