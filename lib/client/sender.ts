import { asRefusal, budgetsOf, contentOf, isLockout, toldWaitMs, type Budget } from './advice';
import type { Call } from './call';
import { abortable } from './clock';
import type { RetryReason, Settings } from './options';
import { Pacer, type Report } from './pacer';
import { Skew } from './skew';
import { Tokens, type Exchange } from './tokens';

const MAX_JITTER_MS = 2000;
const FIRST_GAP_MS = 500;

/** How one sending of a call ended: with a response, or with the network's error. */
interface Attempt {
  readonly response?: Response;
  readonly error?: unknown;
  readonly exchange?: Exchange;
  readonly toldMs?: number;
  readonly isLockout?: boolean;
}

/** Sends calls at the pace that the API allows, and again where that is safe and may help. */
export class Sender {
  readonly skew = new Skew();
  private readonly pacer: Pacer;
  private readonly tokens: Tokens | undefined;

  constructor(private readonly settings: Settings) {
    const { clock, concurrency, onWait, token } = settings;
    this.tokens = token && new Tokens(token, clock);
    this.pacer = new Pacer({
      clock,
      concurrency,
      onPause: (waitMs, queued) => onWait({ reason: 'pacing', waitMs, queued }),
    });
  }

  async send(call: Call): Promise<Response> {
    const { clock, onWait, retries } = this.settings;
    call.signal?.throwIfAborted();
    const tokens = call.isToApi && !call.headers.has('authorization') ? this.tokens : undefined;
    const first = tokens?.begin();
    if (first) await abortable(first.token, call.signal);

    let retry = 0;
    let hasRenewed = false;
    for (;;) {
      const attempt = await this.attempt(call, tokens, retry > 0 || hasRenewed);
      const { response, exchange } = attempt;
      if (response?.status === 401 && exchange && first && !hasRenewed) {
        hasRenewed = true;
        if (!tokens?.renew(exchange, first) || !call.canReplay) return response;
        discard(response);
        continue;
      }
      const reason = retry < retries ? reasonToRetry(call, attempt) : undefined;
      const waitMs = reason && this.waitBefore(++retry, attempt.toldMs);
      if (reason === undefined || waitMs === undefined) {
        return response ?? Promise.reject(attempt.error);
      }
      discard(response);
      onWait({ reason, waitMs, url: call.url.href, retry });
      await clock.sleep(waitMs, call.signal);
    }
  }

  private async attempt(
    call: Call,
    tokens: Tokens | undefined,
    isRetry: boolean,
  ): Promise<Attempt> {
    const { url, method, signal } = call;
    const { clock, fetch } = this.settings;
    const ticket = call.isToApi ? await this.pacer.enter(method, url, isRetry, signal) : undefined;
    let report: Report | undefined;
    try {
      const headers = new Headers(call.headers);
      const exchange = tokens?.current();
      if (exchange) {
        headers.set('authorization', `Bearer ${await abortable(exchange.token, signal)}`);
      }
      const sentMs = clock.now();
      let response: Response;
      try {
        response = await fetch(url, { ...call.init, method, headers, signal });
      } catch (error) {
        return { error };
      }
      if (exchange && response.status !== 401) exchange.isDoubtful = false;
      if (call.isToApi) this.skew.observe(response.headers, sentMs, clock.now());
      const mayTell = response.status === 429 || response.status === 503;
      const body = asRefusal(mayTell && (await contentOf(response.clone()).catch(() => {})));
      const serverMs = this.skew.serverTime(clock.now());
      const toldMs = response.ok ? undefined : toldWaitMs(response, body, serverMs);
      report = this.reportOf(response, serverMs, toldMs);
      return { response, exchange, toldMs, isLockout: isLockout(response, body) };
    } finally {
      if (ticket) this.pacer.leave(ticket, report);
    }
  }

  /** A budget too far from its reset to wait for is left for the server to enforce. */
  private reportOf(response: Response, serverMs: number, toldMs: number | undefined): Report {
    const maxWaitMs = this.settings.maxWaitSec * 1000;
    // A smooth limit has room again well before it is all back, and a refusal says when.
    const sooner = (budget: Budget): Budget =>
      response.status === 429 && toldMs !== undefined && toldMs < budget.resetInMs
        ? { ...budget, resetInMs: toldMs }
        : budget;
    const [budget] = budgetsOf(response.headers, serverMs)
      .filter(({ resetInMs }) => resetInMs <= maxWaitMs)
      .map(sooner)
      .sort((a, b) => a.remaining - b.remaining || b.resetInMs - a.resetInMs);
    const bucket = response.headers.get('x-ratelimit-bucket') ?? '';
    return { bucket, budget, isSuccess: response.ok };
  }

  /** Nothing if the wait is too long to sit out. */
  private waitBefore(retry: number, toldMs: number | undefined): number | undefined {
    const maxWaitMs = this.settings.maxWaitSec * 1000;
    const baseMs = toldMs ?? Math.min(maxWaitMs, FIRST_GAP_MS * 2 ** (retry - 1));
    if (baseMs > maxWaitMs) return undefined;
    return Math.ceil(baseMs + Math.random() * Math.min(MAX_JITTER_MS, baseMs / 2));
  }
}

function reasonToRetry(
  call: Call,
  { response, error, isLockout }: Attempt,
): RetryReason | undefined {
  if (!call.canReplay || call.signal?.aborted) return undefined;
  if (response?.status === 429) return isLockout ? undefined : 'rate_limited';
  if (!call.isIdempotent) return undefined;
  if (response) return response.status >= 500 ? 'server_error' : undefined;
  return (error as Error | undefined)?.name === 'TypeError' ? 'network_error' : undefined;
}

/** Frees the connection. */
function discard(response: Response | undefined): void {
  response?.body?.cancel().catch(() => {});
}
