import { setTimeout as sleep } from 'node:timers/promises';

export interface Completion {
  prompt: string;
  max_tokens: number;
}

/** Gives the answer token by token. */
export type Model = (completion: Completion) => AsyncIterable<string>;

/** A token is a word here. */
const tokensOf = (text: string): string[] => text.match(/\S+/g) ?? [];

export const promptTokens = ({ prompt }: Completion): number => tokensOf(prompt).length;

/** The most that a completion can cost. */
export const estimate = (completion: Completion): number =>
  promptTokens(completion) + completion.max_tokens;

/** Stands in for a language model: it says the prompt backwards, ten words a second. */
export const mirrorModel: Model = async function* ({ prompt, max_tokens }) {
  for (const token of tokensOf(prompt).reverse().slice(0, max_tokens)) {
    await sleep(100);
    yield token;
  }
};
