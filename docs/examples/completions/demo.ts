// Made-up customers and usage, so that the dashboard has something to show.
import type { Store } from 'quotagate';
import { monthlyPromotion, type Customer, type Plan } from './customers';
import { createGate, type CompletionsGate } from './metering';

const DAY_MS = 86_400_000;
const DAYS = 180;

/** An id, a plan, and about how many tokens they use on each day by now. */
const PROFILES: [string, Plan, number][] = [
  ['acme', 'pro', 52_000],
  ['northwind', 'pro', 31_000],
  ['auth0|5f7c8ec7', 'pro', 24_000],
  ['blue-heron', 'pro', 15_000],
  ['müller-gmbh', 'pro', 9000],
  ['night-owl', 'free', 2100],
  ['side-project', 'free', 600],
];

export const demoCustomers: Customer[] = PROFILES.map(([id, plan], i) => ({
  id,
  plan,
  formerPlans: [],
  subscribedAt: `2024-06-${10 + 2 * i}T09:00:00Z`,
  creditsBought: plan === 'pro' ? 2000 : 100,
  promotions: [monthlyPromotion(200, Date.now())],
}));

/** Charges half a year of growing usage, on a clock of its own, unless the store has it already. */
export async function addHistory(store: Store): Promise<void> {
  const todayMs = Date.now();
  let nowMs = todayMs - DAYS * DAY_MS;
  const gate = createGate({ store, now: () => nowMs });
  const isEmpty = (await gate.usage({ customer: demoCustomers[0] })).boughtCredits.used === 0;
  for (let day = 0; isEmpty && day <= DAYS; day += 3) {
    nowMs = todayMs - (DAYS - day) * DAY_MS;
    const charges = demoCustomers.flatMap((customer, i) => {
      const growth = 0.3 + (0.7 * day) / DAYS + 0.15 * Math.sin(day / 11 + i);
      const tokens = Math.round(3 * PROFILES[i][2] * growth);
      const credits = 4 * Math.ceil(tokens / 6000);
      return [
        gate.charge({ customer }, { bucket: 'batch', cost: { tokens } }),
        gate.charge({ customer }, { bucket: 'image', cost: { credits } }),
      ];
    });
    await Promise.all(charges);
  }
  await gate.close();
}

/** A few small calls each second. One customer makes more than their plan allows. Gives a stop. */
export function startTraffic(gate: CompletionsGate): () => Promise<void> {
  async function call(customer: Customer): Promise<void> {
    const charge = await gate.charge({ customer }, { bucket: 'completion', cost: { tokens: 2 } });
    await charge.release();
  }
  let calls: Promise<unknown> | undefined;
  const timer = setInterval(() => {
    const callers = demoCustomers.filter(
      ({ id }, i) => id === 'night-owl' || Math.random() < 0.8 / (i + 1),
    );
    calls = Promise.allSettled([calls, ...callers.map(call)]).then(() => {});
  }, 700);
  return async () => {
    clearInterval(timer);
    await calls;
  };
}
