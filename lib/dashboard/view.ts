import type { Caller } from '../gate/gate';
import type { Activity } from './activity';
import type { Content } from './html';
import type { NamedLimit } from './limits';
import type { Listings, GateAccess } from './listings';

/** Gives the object that `gate.usage` takes, or nothing for a key that the app does not know. */
export type FindCaller = (key: string) => FoundCaller | PromiseLike<FoundCaller>;
type FoundCaller = Caller | null | undefined;

/** What a page is made from. */
export interface View extends GateAccess {
  readonly caller: FindCaller | undefined;
  readonly activity: Activity;
  readonly listings: Listings;
  readonly limits: readonly NamedLimit[];
  readonly hasOverrides: boolean;
  readonly canWrite: boolean;
  readonly query: URLSearchParams;
  /** Only on the page that answers a change: whether its form had been carried out before. */
  readonly answer?: 'done' | 'repeat';
}

export interface Page {
  readonly title: string;
  readonly body: Content;
  /** Default: 200. */
  readonly status?: number;
}

export const chosenLimit = ({ limits, query }: View): NamedLimit | undefined =>
  limits.find(({ name }) => name === query.get('limit'));
