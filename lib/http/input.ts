import type { IncomingMessage } from 'node:http';
import type { RequestPart } from '../schemas/schema';
import { findState } from './state';

/** The parts of a request that had a schema. Any other part is `undefined`. */
// eslint-disable-next-line @typescript-eslint/no-explicit-any -- Only the app knows their types.
export type Input = Record<RequestPart, any>;

/** A request's parts as they were checked and converted, whatever has replaced them since. */
export function inputOf<T extends Partial<Input> = Input>(req: IncomingMessage): T {
  return { ...findState(req)?.input } as T;
}
