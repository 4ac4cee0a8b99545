import { abortable, withTimeout, type Clock } from './clock';

export interface Grant {
  token: string;
  /** The token's life, in seconds. Without it, the token is kept until a 401. */
  expiresIn?: number;
}

const RENEW_EARLY_MS = 60_000;

/** One exchange for a token, shared by all who need it. */
export interface Exchange {
  readonly token: Promise<string>;
  /** Made because the token before it got a 401, and not yet seen to work itself. */
  isUnproven: boolean;
  hasFailed: boolean;
  renewAtMs: number;
}

/**
 * Keeps the token. Requests that are already queued share a failed exchange, or a renewal that did
 * not help: an exchange each, with a bad secret, would lock the key.
 */
export class TokenCache {
  private latest: Exchange | undefined;

  constructor(
    private readonly obtain: () => Grant | PromiseLike<Grant>,
    private readonly clock: Clock,
    private readonly timeoutMs: number,
  ) {}

  /** For a request that is beginning, and so may try again where an exchange has failed. */
  begin(): Exchange {
    return this.latest === undefined || this.latest.hasFailed
      ? this.exchange(false)
      : this.current();
  }

  /** For a request that has waited, during which its first token may have run out. */
  current(): Exchange {
    const { latest } = this;
    return latest && this.clock.now() < latest.renewAtMs ? latest : this.exchange(false);
  }

  /** After a 401 to `used`. False if there is no point in trying again. */
  renew(used: Exchange, first: Exchange): boolean {
    if (used !== this.latest) return true;
    if (used.isUnproven && used !== first) return false;
    this.exchange(true);
    return true;
  }

  private exchange(isUnproven: boolean): Exchange {
    const startMs = this.clock.now();
    const token = withTimeout(this.timeoutMs, 'the token function', (signal) =>
      abortable(Promise.resolve().then(this.obtain), signal),
    ).then((grant) => {
      if (typeof grant?.token !== 'string' || grant.token === '') {
        throw new TypeError('quotagate: the token function must give { token, expiresIn }');
      }
      const lifeMs = Number(grant.expiresIn) > 0 ? Number(grant.expiresIn) * 1000 : Infinity;
      // A token too short-lived for the usual margin is kept for half its life.
      exchange.renewAtMs =
        startMs + (lifeMs > RENEW_EARLY_MS ? lifeMs - RENEW_EARLY_MS : lifeMs / 2);
      return grant.token;
    });
    token.catch(() => (exchange.hasFailed = true));
    const exchange: Exchange = { token, isUnproven, hasFailed: false, renewAtMs: Infinity };
    return (this.latest = exchange);
  }
}
