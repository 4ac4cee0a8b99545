// `gate.keyOf`: the key under which a limit counts a caller.
import { Bucket } from '../charging/bucket';
import type { GateLimit } from '../charging/compile-limit';
import type { GateConfig } from '../charging/gate-config';
import { isRecord } from '../support/options';
import { asRequest, callerKey, subnetOf } from './arguments';

export async function keyOf(
  config: GateConfig,
  limit: GateLimit,
  given: unknown,
): Promise<string | undefined> {
  const { addresses } = config;
  if (isRecord(given)) {
    try {
      return (await new Bucket('', [limit], config).resolve(asRequest(given)))[0].key;
    } catch (error) {
      if (/^QUOTAGATE_NO_(KEY|ADDRESS)$/.test((error as { code: string }).code)) return undefined;
      throw error;
    }
  }
  const key = callerKey(config, limit, given);
  const address = subnetOf(addresses, key);
  if (addresses.areKeyedBy(limit.options.key)) return address;
  return (limit.anonymousSeries && address) ?? key;
}
