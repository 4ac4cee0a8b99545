import { planAt, type Customer, type Plan } from './customers';
import type { CompletionsGate } from './metering';

const MONTHLY_CENTS: Record<Plan, number> = { free: 0, pro: 2000 };
const OVERAGE_TOKENS_PER_CENT = 1000;

export interface Invoice {
  plan: Plan;
  until: string | undefined;
  tokens: { included: number; used: number; overage: number };
  cents: number;
}

/** For the customer's last whole month, on the plan with which it ended. */
export async function lastInvoice(gate: CompletionsGate, customer: Customer): Promise<Invoice> {
  const current = (await gate.usage({ customer })).tokens;
  // Whatever the two months' lengths, this lies in the one before.
  const inLastMonth = Date.parse(current.reset as string) - 45 * 86_400_000;
  const until = (await gate.usage({ customer }, { at: inLastMonth })).tokens.reset;
  const plan = planAt(customer, Date.parse(until as string) - 1);
  const { tokens } = await gate.usage({ customer: { ...customer, plan } }, { at: inLastMonth });
  const { limit: included, used, overage = 0 } = tokens;
  const cents = MONTHLY_CENTS[plan] + Math.ceil(overage / OVERAGE_TOKENS_PER_CENT);
  return { plan, until, tokens: { included, used, overage }, cents };
}
