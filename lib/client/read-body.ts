import { abortable } from './clock';

/** As much of a body as was read. */
export interface BodyText {
  readonly text: string;
  readonly ending: 'complete' | 'too_large' | 'aborted' | 'cut_off';
  /** Why it was aborted or cut off. */
  readonly error?: unknown;
}

/** Reads until the body ends, passes `maxBytes` or `signal` aborts, and drops the rest. */
export async function readBody(
  { body }: Response,
  maxBytes: number,
  signal: AbortSignal,
): Promise<BodyText> {
  if (body === null) return { text: '', ending: 'complete' };
  const reader = body.getReader();
  const decoder = new TextDecoder();
  let text = '';
  let room = maxBytes;
  try {
    for (;;) {
      const { done, value } = await abortable(reader.read(), signal);
      if (done) return { text: text + decoder.decode(), ending: 'complete' };
      text += decoder.decode(value.subarray(0, room), { stream: true });
      room -= value.byteLength;
      if (room < 0) return { text, ending: 'too_large' };
    }
  } catch (error) {
    return { text, ending: signal.aborted ? 'aborted' : 'cut_off', error };
  } finally {
    reader.cancel().catch(() => {});
  }
}

/** Frees the connection. */
export function discardBody(response: Response | undefined): void {
  response?.body?.cancel().catch(() => {});
}
