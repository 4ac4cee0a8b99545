import type { Customer } from './customers';
import type { CompletionsGate } from './metering';
import { estimate, promptTokens, type Completion, type Model } from './model';

export interface Batch {
  status: 'running' | 'done' | 'stopped';
  answers: string[];
  /** Why it stopped. */
  error?: string;
}

/** A background job. It spends the month's tokens as the API does, and stops when they run out. */
export async function runBatch(
  gate: CompletionsGate,
  model: Model,
  customer: Customer,
  completions: Completion[],
  answers: string[],
): Promise<Omit<Batch, 'answers'>> {
  for (const completion of completions) {
    const cost = { tokens: estimate(completion) };
    const charge = await gate.charge({ customer }, { bucket: 'batch', cost });
    if (!charge.ok) return { status: 'stopped', error: charge.refusal.error };
    const tokens = [];
    try {
      for await (const token of model(completion)) tokens.push(token);
    } catch (error) {
      await charge.refund();
      throw error;
    }
    await charge.settle({ tokens: promptTokens(completion) + tokens.length });
    answers.push(tokens.join(' '));
  }
  return { status: 'done' };
}
