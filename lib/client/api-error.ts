import { parseTimestamp } from './header-values';
import { asRefusal } from './retry-after';

/** An answer from the API that is not a success. */
export class ApiError extends Error {
  override readonly name = 'ApiError';
  readonly status: number;
  readonly headers: Headers;
  /** The body's `error`, such as `daily_quota_exceeded`. */
  readonly code: string | undefined;
  /** When a spent quota is back, in RFC 3339. */
  readonly reset: string | undefined;

  /**
   * @param body The parsed JSON, or the text if it is not JSON.
   * @param retryAfterSec How long the API said to wait, if it did.
   */
  constructor(
    response: Response,
    readonly body: unknown,
    readonly retryAfterSec?: number,
  ) {
    const { error, message, detail, title, reset } = asRefusal(body);
    const code = typeof error === 'string' ? error : undefined;
    const summary = `${response.status} ${code ?? response.statusText}`;
    const text = [message, detail, title].find((field) => typeof field === 'string');
    super(text ? `${summary}: ${text}` : summary);
    this.status = response.status;
    this.headers = response.headers;
    this.code = code;
    this.reset = isNaN(parseTimestamp(reset)) ? undefined : (reset as string);
  }
}
