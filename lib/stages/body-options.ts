import { Refuser } from '../http/refuse';
import { compileVoice, VOICE_FIELDS, type Voice } from '../http/voice';
import { checkPositive } from '../support/options';

export interface BodyOptions extends Voice {
  /** How long a body that is being waited for may stay silent before a 408, in ms. Default: 10,000. */
  bodyTimeoutMs?: number;
}

export const BODY_FIELDS = ['bodyTimeoutMs', ...VOICE_FIELDS] as const;

/** What every stage that waits for a body needs. */
export interface BodyContext {
  readonly refuser: Refuser;
  readonly timeoutMs: number;
}

export function bodyTimeoutOf({ bodyTimeoutMs = 10_000 }: BodyOptions): number {
  checkPositive(bodyTimeoutMs, 'bodyTimeoutMs');
  return bodyTimeoutMs;
}

export function bodyContextAlone(options: BodyOptions): BodyContext {
  return { refuser: Refuser.alone(compileVoice(options)), timeoutMs: bodyTimeoutOf(options) };
}
