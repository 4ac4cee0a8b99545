import { addressesFor, type AddressOptions } from '../http/address';
import { compileFormat, type HeaderOptions } from '../http/header-format';
import type { Checkpoint } from '../http/state';
import { compileVoice, VOICE_FIELDS, type Voice } from '../http/voice';
import { Meter } from '../limits/meter';
import { COUNTING_FIELDS, type CountingOptions, type LimitsOptions } from '../limits/meter-options';

/** What a gate and a `meter` mounted alone have in common. */
export type CheckpointOptions<
  LimitName extends string = string,
  Bucket extends string = string,
  Plan extends string = string,
  Given extends string = string,
> = LimitsOptions<LimitName, NoInfer<Plan>> &
  CountingOptions<LimitName, Bucket, Plan, Given> &
  HeaderOptions<NoInfer<LimitName>> &
  AddressOptions &
  Voice;

export const CHECKPOINT_FIELDS = [...COUNTING_FIELDS, 'headers', 'ipv6Subnet', ...VOICE_FIELDS];

export function compileCheckpoint(options: CheckpointOptions): Checkpoint {
  return {
    meter: new Meter(options, addressesFor(options)),
    voice: compileVoice(options),
    format: compileFormat(options),
    isCeiling: false,
  };
}
