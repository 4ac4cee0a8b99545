import type { Grounds } from '../../limits/refusal';
import { formatSize } from '../../support/size';

export function overSize(status: number, error: string, what: string, maxBytes: number): Grounds {
  const message = `${what} is over the limit of ${formatSize(maxBytes)}.`;
  return { status, error, message, details: { max_bytes: maxBytes, max_kb: maxBytes / 1024 } };
}

export function bodyTooLarge(maxBytes: number): Grounds {
  return overSize(413, 'request_too_large', 'The request body', maxBytes);
}

export function invalidJson(reason: string): Grounds {
  return { status: 400, error: 'invalid_json', message: `The body is not valid JSON: ${reason}` };
}

export function unsupportedMedia(message: string): Grounds {
  return { status: 415, error: 'unsupported_media_type', message };
}

export const STALLED: Grounds = {
  status: 408,
  error: 'request_timeout',
  message: 'The request body stopped arriving.',
};
