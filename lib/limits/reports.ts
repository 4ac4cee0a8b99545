import type { GateRequest } from '../support/callback';
import type { Bill, Line } from './bill';
import type { Events, LimitEvent } from './events';
import type { Plans } from './plans';
import { planOf } from './limit-refusal';
import { usageOfLine } from './usage';
import { outcomeOf } from './verdict';

interface Reporter {
  readonly events: Events;
  readonly plans: Plans | undefined;
}

export function limitEvent(meter: Reporter, bill: Bill, line: Line, req: GateRequest): LimitEvent {
  return {
    req,
    bucket: bill.bucket,
    limit: line.rule.name,
    key: line.caller,
    plan: planOf(bill, meter.plans),
    usage: usageOfLine(line),
  };
}

export function reportThresholds(meter: Reporter, bill: Bill, req: GateRequest): void {
  for (const line of bill.lines) {
    if (!line.rule.isQuota || line.rule.isShadow) continue;
    for (const percent of [80, 100] as const) {
      const mark = (line.capacity * percent) / 100;
      if (line.used < mark || line.used - line.cost >= mark || line.reported >= percent) continue;
      line.reported = percent;
      meter.events.emit('threshold', { ...limitEvent(meter, bill, line, req), percent });
    }
  }
}

export function reportShadowRefusal(
  meter: Reporter,
  bill: Bill,
  line: Line,
  req: GateRequest,
): void {
  if (line.reported > 0) return;
  line.reported = 100;
  meter.events.emit('shadowRefused', { ...limitEvent(meter, bill, line, req), cost: line.cost });
}

export function reportDecisions({ events }: Reporter, bill: Bill, req: GateRequest): void {
  for (const line of bill.lines) {
    const outcome = outcomeOf(bill, line);
    if (outcome) {
      events.emit('decided', { req, bucket: bill.bucket, limit: line.rule.name, outcome });
    }
  }
}
