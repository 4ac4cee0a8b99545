export { quotagate } from './gate/quotagate';
export type { GateDescription, LimitDescription, RouteDescription } from './gate/describe';
export type {
  Caller,
  CeilingOptions,
  ChargeOptions,
  CloseOptions,
  DirectCharge,
  Gate,
  GateOptions,
  LimitRef,
  UsageOptions,
} from './gate/gate';
export type { ListOptions, UsageRow } from './operator/listing';
export type { AdjustedRow, AdjustOptions } from './operator/adjust';
export type { CopyOptions, CopyResult } from './operator/copy';
export type { OverrideCondition, OverrideOptions } from './operator/override';
export type { ResetOptions } from './operator/reset';
export type { RouteSettings } from './gate/route-settings';

export { limitBody } from './stages/limit-body';
export { limitUrl } from './stages/limit-url';
export { meter, type MeterOptions } from './stages/meter';
export { quotaHeaders } from './stages/quota-headers';
export { selectBucket } from './stages/select-bucket';
export { uncounted } from './stages/uncounted';
export { validate } from './stages/validate';
export type { Lockout } from './stages/lockout';
export type { LockStatus } from './lockout/lock';
export type { LockoutOptions } from './stages/lockout-options';

export { clientAddress, type AddressOptions } from './addresses/client-address';
export { addressFromHeader, fromAddresses } from './addresses/ranges';
export { inputOf, type Input } from './http/input';
export { refuse } from './http/refuse';
export { serverOptions } from './http/server-options';
export { quotaOf, refund, settle, usageOf } from './http/request-usage';
export type { HeaderOptions } from './charging/header-options';
export type { Middleware, Stage } from './support/middleware';

export type { Cost, TrueCosts } from './charging/cost';
export type { GateEvents, LimitEvent, Outcome, Override, OverrideEvent } from './charging/events';
export type { Grant } from './charging/grants';
export type { LimitOptions } from './charging/limit-options';
export type { Refusal, RefusalDetails, RefusalReason } from './support/refusal';
export type { GrantUsage, LimitUsage, Quota, Usage } from './limiter/usage';
export type { Formats, Schema, Schemas } from './schemas/schema';

export { counterId, type Tally, type Window } from './counters/counter';
export { memoryStore, type MemoryStoreOptions } from './stores/memory';
export type {
  PublicChargeResult as ChargeResult,
  PublicCounter as Counter,
  RetryableError,
  Store,
} from './stores/store';
export type { UnwrittenUsage } from './access/failover/usage-write';

export type { Instant } from './counters/instant';
export type { Duration } from './counters/period';
export type { GateRequest, GateResponse } from './support/callback';
export type { Size } from './support/size';

declare global {
  // eslint-disable-next-line @typescript-eslint/no-namespace
  namespace Express {
    interface Request {
      /** The bytes of a body that was read for a schema, after inflating. */
      rawBody?: Buffer;
    }
  }
}
