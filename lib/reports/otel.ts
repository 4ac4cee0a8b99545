import { metrics, type MeterProvider, type ObservableCallback } from '@opentelemetry/api';
import type { GateEvents, Listener } from '../charging/events';
import type { Gate } from '../gate/gate';
import { checkFields } from '../support/options';
import { decisionCountsFor } from './decision-counts';

export interface InstrumentOptions {
  /** Default: the global one, which must be registered before `instrument` is called. */
  meterProvider?: MeterProvider;
}

const STORE_BOUNDARIES_SEC = [0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1];

/**
 * Reports a gate's decisions and its store's health as OpenTelemetry metrics. Every attribute comes
 * from the configuration, never from a caller. The result stops the reporting.
 */
export function instrument<L extends string, B extends string, P extends string>(
  gate: Gate<L, B, P>,
  options: InstrumentOptions = {},
): () => void {
  checkFields(options, ['meterProvider'], "instrument's options");
  const meter = (options.meterProvider ?? metrics).getMeter('quotagate');
  const base = { gate: gate.gateName ?? 'default' };

  const decisions = decisionCountsFor(meter, base.gate);
  const refusals = meter.createCounter('quotagate.refusals', {
    description: 'Refused requests, by error code',
  });
  const storeDuration = meter.createHistogram('quotagate.store.duration', {
    description: 'How long calls to the store took',
    unit: 's',
    advice: { explicitBucketBoundaries: STORE_BOUNDARIES_SEC },
  });
  const storeUp = meter.createObservableGauge('quotagate.store.up', {
    description: '1 while the store is in use, 0 during an outage',
  });

  const listen = <Name extends keyof GateEvents>(
    name: Name,
    listener: Listener<Name>,
  ): (() => void) => {
    gate.on(name, listener);
    return () => gate.off(name, listener);
  };
  const observeStore: ObservableCallback = (gauge) => gauge.observe(gate.isStoreDown ? 0 : 1, base);
  storeUp.addCallback(observeStore);
  const stops = [
    () => storeUp.removeCallback(observeStore),
    listen('decided', ({ bucket, limit, outcome }) => decisions.add(bucket, limit, outcome)),
    listen('refused', ({ refusal }) => refusals.add(1, { ...base, error: refusal.error })),
    listen('storeCall', ({ operation, durationMs, failed }) =>
      storeDuration.record(durationMs / 1000, { ...base, operation, failed }),
    ),
  ];
  return () => stops.forEach((stop) => stop());
}
