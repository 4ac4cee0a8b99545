import {
  REFUSAL_FIELDS,
  refusalOptionsOf,
  type RefusalOptions,
} from '../../charging/build-refusal';
import { checkPositive } from '../../support/options';

export interface BodyOptions extends RefusalOptions {
  /** How long the gate waits for each further 1 KB of a body before a 408, in ms. Default: 10,000. */
  bodyTimeoutMs?: number;
}

export const BODY_FIELDS = ['bodyTimeoutMs', ...REFUSAL_FIELDS] as const;

/** What every stage that waits for a body needs. */
export interface BodyContext {
  readonly refusalOptions: RefusalOptions | undefined;
  readonly timeoutMs: number;
}

export function bodyContextOf(options: BodyOptions): BodyContext {
  const { bodyTimeoutMs = 10_000 } = options;
  checkPositive(bodyTimeoutMs, 'bodyTimeoutMs');
  return { refusalOptions: refusalOptionsOf(options), timeoutMs: bodyTimeoutMs };
}
