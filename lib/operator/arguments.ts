// Checks the arguments of the calls that name a limit's caller or a moment.
import type { IncomingMessage } from 'node:http';
import { blankInput, Bucket } from '../charging/bucket';
import type { GateLimit } from '../charging/compile-limit';
import type { GateConfig } from '../charging/gate-config';
import { callerOf } from '../charging/keys';
import { INSTANT_FORMS, parseInstant } from '../counters/instant';
import type { LimitInput } from '../limiter/limit';
import type { GateRequest } from '../support/callback';
import { assertOption, isRecord } from '../support/options';

const MAX_NOTE_LENGTH = 200;

/** A request, or a plain object with the fields of one that the gate's callbacks read. */
export type Caller = IncomingMessage | Partial<GateRequest>;

export function asRequest(caller: Caller): GateRequest {
  assertOption(isRecord(caller), 'the caller', 'a request, or an object with its fields', caller);
  return caller as GateRequest;
}

/** A key as `limit` counts it. An address is given its subnet if the limit counts by address. */
export function callerKey({ addresses }: GateConfig, limit: GateLimit, given: unknown): string {
  const key = callerOf(given);
  assertOption(key !== undefined, 'the key', 'a string or a number', given);
  return (addresses.areKeyedBy(limit.options.key) && subnetOf(addresses, key)) || key;
}

/** The key of an address, or of a range that is exactly as wide as the gate's subnets. */
export function subnetOf(addresses: GateConfig['addresses'], text: string): string | undefined {
  const [host, bits] = text.split(/(?=\/)/);
  const subnet = addresses.normalize(host);
  return bits === undefined || subnet?.endsWith(bits) ? subnet : undefined;
}

/** The counters that a key stands for. If it can be an anonymous caller's address, that one is last. */
export function inputsOfKey(config: GateConfig, limit: GateLimit, given: unknown): LimitInput[] {
  const { options, anonymousSeries } = limit;
  const key = callerKey(config, limit, given);
  const address = subnetOf(config.addresses, key);
  const input = blankInput(limit, 0, 0);
  const inputs = [{ ...input, key, shard: options.shardBy ? null : undefined }];
  if (anonymousSeries && address) {
    inputs.push({ ...input, series: anonymousSeries, key: address, shard: undefined });
  }
  return inputs;
}

/** The counters that a key, an address or a caller stands for. */
export async function inputsOf(
  config: GateConfig,
  limit: GateLimit,
  given: unknown,
  planRank = 0,
): Promise<LimitInput[]> {
  if (!isRecord(given)) return inputsOfKey(config, limit, given);
  return new Bucket('', [limit], config).resolve(asRequest(given), planRank);
}

export function instantOf(given: unknown, option: string): number | undefined {
  const atMs = parseInstant(given);
  assertOption(atMs !== undefined || given === undefined, option, INSTANT_FORMS, given);
  return atMs;
}

export function checkNote(note: unknown = ''): void {
  const isNote = typeof note === 'string' && note.length <= MAX_NOTE_LENGTH;
  assertOption(isNote, 'note', `text of up to ${MAX_NOTE_LENGTH} characters`, note);
}
