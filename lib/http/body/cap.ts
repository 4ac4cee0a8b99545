import { optionError } from '../../support/errors';
import { parseSize, type Size } from '../../support/size';

export interface CapOptions {
  /**
   * The largest body, such as `'64kb'`, settled before the handler runs. `'empty'` takes no body
   * or `{}`. Default: `'100kb'` with a body schema, and otherwise no cap.
   */
  maxBody?: Size | 'empty';
  /** The largest body that streams to the handler. It is never held in memory. */
  maxUpload?: Size;
}

export interface Cap {
  readonly kind: 'body' | 'upload' | 'empty';
  readonly maxBytes: number;
}

export const SCHEMA_CAP: Cap = { kind: 'body', maxBytes: 100 * 1024 };

export function parseCap({ maxBody, maxUpload }: CapOptions, prefix: string): Cap | undefined {
  if (maxUpload !== undefined) {
    if (maxBody !== undefined) throw optionError(`${prefix}give maxBody or maxUpload, not both`);
    return { kind: 'upload', maxBytes: parseSize(maxUpload, `${prefix}maxUpload`) };
  }
  if (maxBody === undefined) return undefined;
  if (maxBody === 'empty') return { kind: 'empty', maxBytes: 0 };
  return { kind: 'body', maxBytes: parseSize(maxBody, `${prefix}maxBody`) };
}
