import { optionError } from '../support/errors';
import { checkCallbacks } from '../support/options';
import type { LimitOptions } from './limit-options';

const ALWAYS_ALLOWED =
  'key anonymous code refundWhen whenStoreFails shardBy storedAs description'.split(' ');

/** What each stands for in the store, and the other fields that it may have. */
const KINDS = {
  // Each grant is a lifetime count, whose size comes with the request.
  grants: {
    implied: { limit: 0, per: 'lifetime' },
    allowed: ['grants', 'unit', 'spillTo', 'thresholds', 'lease'],
  },
  // Each id is a bucket of one token, which takes `per` to come back.
  once: { implied: { limit: 1, per: '24h', algorithm: 'token-bucket' }, allowed: ['once', 'per'] },
} as const;

/** A limit with `grants` or `once`, as the plain limit whose counters it uses. Others are left as they are. */
export function withImplied(options: LimitOptions, where: string): LimitOptions {
  const kind = (['grants', 'once'] as const).find((field) => options[field] !== undefined);
  if (kind === undefined) return options;
  checkCallbacks({ [kind]: options[kind] }, `${where}: `);
  const { implied, allowed } = KINDS[kind];
  for (const [field, value] of Object.entries(options)) {
    if (value === undefined || [...ALWAYS_ALLOWED, ...allowed].includes(field)) continue;
    throw optionError(`${where}: ${field} cannot stand beside ${kind}`);
  }
  if (['month', 'year', 'lifetime'].includes(options.per as string)) {
    throw optionError(`${where}: once needs a fixed length, such as per: '30d'`);
  }
  return { ...options, ...implied, per: options.per ?? implied.per } as LimitOptions;
}
