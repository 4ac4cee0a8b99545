import { plansDuring, type Customer, type Plan } from './customers';
import type { CompletionsGate } from './metering';

const MONTHLY_CENTS: Record<Plan, number> = { free: 0, pro: 2000 };
const OVERAGE_TOKENS_PER_CENT = 1000;
/** This long before the end of a month is in the month before it, whatever their lengths. */
const MONTH_AND_A_HALF_MS = 45 * 86_400_000;

/** `customer` and `until` identify it, so a repeated run can skip what it has already sent. */
export interface Invoice {
  customer: string;
  from: string;
  until: string;
  plan: Plan;
  tokens: { used: number; overage: number };
  cents: number;
}

/** One customer's usage in one of their months. */
interface Month {
  start: string;
  reset: string;
  used: number;
  overage?: number;
}

/**
 * An invoice for each customer's month that ended in the previous calendar month. One run's range
 * starts where the last one's ended, so a run in every calendar month bills every month once.
 */
export async function* invoiceRun(
  gate: CompletionsGate,
  customers: Customer[],
  now: Date,
): AsyncIterable<Invoice> {
  const endedAfter = Date.UTC(now.getUTCFullYear(), now.getUTCMonth() - 1);
  const endedBy = Date.UTC(now.getUTCFullYear(), now.getUTCMonth());
  const joined = customers.filter(({ subscribedAt }) => Date.parse(subscribedAt) <= endedAfter);
  const unbilled = new Set(joined);
  const byId = new Map(customers.map((customer) => [customer.id, customer]));
  // A customer whose anchor has changed can have two rows.
  for await (const row of gate.list('tokens', { endedAfter, endedBy })) {
    const customer = byId.get(row.key ?? '');
    if (customer === undefined) throw new Error(`No customer for the usage of ${row.key}`);
    unbilled.delete(customer);
    yield invoiceFor(customer, row as Month);
  }
  // Those who used nothing are not in the list, and still owe their plan's fee.
  for (const customer of unbilled) {
    yield invoiceFor(customer, await monthAt(gate, customer, endedAfter));
  }
}

/** For the customer's last whole month, if they have had one. */
export async function lastInvoice(
  gate: CompletionsGate,
  customer: Customer,
): Promise<Invoice | undefined> {
  const { reset } = (await gate.usage({ customer })).tokens;
  const month = await monthAt(gate, customer, Date.parse(reset as string) - MONTH_AND_A_HALF_MS);
  if (Date.parse(month.reset) <= Date.parse(customer.subscribedAt)) return undefined;
  return invoiceFor(customer, month);
}

/**
 * Takes tokens off the customer's last whole month, overage first, and gives its new invoice. Sending
 * one dispute again within a day changes nothing.
 */
export async function correctLastInvoice(
  gate: CompletionsGate,
  customer: Customer,
  { dispute, waive }: { dispute: string; waive: number },
): Promise<Invoice | undefined> {
  const invoice = await lastInvoice(gate, customer);
  if (invoice === undefined) return undefined;
  const options = {
    at: { start: invoice.from, reset: invoice.until },
    note: dispute,
    once: dispute,
  };
  const { used, overage } = await gate.adjust('tokens', { customer }, -waive, options);
  return invoiceFor(customer, { start: invoice.from, reset: invoice.until, used, overage });
}

async function monthAt(gate: CompletionsGate, customer: Customer, at: number): Promise<Month> {
  const { tokens } = await gate.usage({ customer }, { at });
  const earlier = Date.parse(tokens.reset as string) - MONTH_AND_A_HALF_MS;
  const before = await gate.usage({ customer }, { at: earlier });
  return { ...tokens, start: before.tokens.reset } as Month;
}

/**
 * Tokens that a plan included stay included after a downgrade. To match, the fee is that of the most
 * expensive plan that the customer had in the month.
 */
function invoiceFor(customer: Customer, { start, reset, used, overage = 0 }: Month): Invoice {
  const plans = plansDuring(customer, Date.parse(start), Date.parse(reset));
  const [plan] = plans.sort((a, b) => MONTHLY_CENTS[b] - MONTHLY_CENTS[a]);
  const cents = MONTHLY_CENTS[plan] + Math.ceil(overage / OVERAGE_TOKENS_PER_CENT);
  return {
    customer: customer.id,
    from: start,
    until: reset,
    plan,
    tokens: { used, overage },
    cents,
  };
}
