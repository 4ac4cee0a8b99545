/** Why a request was turned away. Less `status`, this is the JSON body of the answer. */
export interface Refusal {
  status: number;
  /** A stable code, such as `rate_limited`. */
  error: string;
  message: string;
  request_id: string;
  /** Also sent as `Retry-After`. */
  retry_after_sec?: number;
  /** The limit that refused. */
  limit_name?: string;
  plan?: string;
  limit?: number;
  used?: number;
  /** The limit plus its `overage`, where that is what was reached. */
  cap?: number;
  /** What is left in all of the limit's chain, or of its grants. */
  remaining?: number;
  cost?: number;
  reset?: string;
  /** When a block ends. */
  until?: string;
  upgrade_hint?: string;
  details?: RefusalDetails;
  /** An object that `message` gave, which is sent in place of these fields. */
  body?: object;
}

export interface RefusalDetails {
  max_bytes?: number;
  max_kb?: number;
  retry_after_sec?: number;
  in?: 'body' | 'query' | 'params' | 'headers';
  /** The path to the value, such as `items.2.title`. Empty for the whole. */
  field?: string;
  rule?: string;
  limit?: number | string;
  /** Under `allErrors`: up to 20 problems, each with `in`, `field`, `rule` and `limit`. */
  errors?: RefusalDetails[];
}

/** A refusal before it is put in the caller's language and given a request id. */
export type RefusalReason = Omit<Refusal, 'request_id'>;
