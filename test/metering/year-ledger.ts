// One customer's books, kept by the manual's rules, one unit at a time. It uses nothing of lib/.
import { DAY_MS, dayAt, monthAt } from './year-calendar';

export const PRICES = {
  tokens: {
    limit: { free: 30, team: 60, pro: 100 },
    overage: { free: 0, team: 25, pro: Infinity },
  },
  allowance: { limit: { free: 8, team: 20, pro: 35 } },
  searches: {
    limit: { free: 5, team: 15, pro: 25 },
    overage: { free: 0, team: 10, pro: Infinity },
  },
  rows: {
    limit: { free: 10, team: 10, pro: 10 },
    overage: { free: Infinity, team: Infinity, pro: Infinity },
  },
};

/** For each product, the limits that pay for it, in order. */
export const PRODUCTS = {
  chat: ['tokens'],
  image: ['allowance', 'packs', 'credits'],
  search: ['trials', 'searches'],
  export: ['rows'],
};

export const GRANT_LIMITS = ['packs', 'trials'];

export const PERIODS = {
  tokens: (ms, { zone, since }) => monthAt(ms, zone, since),
  allowance: (ms, { since }) => monthAt(ms, 'UTC', since),
  searches: (ms, { zone }) => monthAt(ms, zone),
  rows: (ms) => monthAt(ms, 'UTC'),
  daily: (ms, { zone }) => dayAt(ms, zone),
};

export const sum = (numbers) => numbers.reduce((total, n) => total + n, 0);

/** The units of one period, one grant or one lifetime limit. */
class Account {
  units: ('included' | 'overage' | 'past the cap')[] = [];
  /** The terms under which each unit was used, also those that were refunded. */
  history = [];
  hasPassedCap = false;

  constructor(
    public name,
    public about: { start?; end?; grant? },
  ) {}

  get used() {
    return this.units.length;
  }

  get overage() {
    return this.units.filter((unit) => unit === 'overage').length;
  }

  use(terms) {
    const { used, overage } = this;
    const kind =
      used - overage < terms.limit ? 'included' : overage < terms.cap ? 'overage' : 'past the cap';
    this.units.push(kind);
    this.history.push(terms);
    this.hasPassedCap ||= kind === 'past the cap';
    return kind;
  }

  giveBack() {
    const index = this.units.lastIndexOf('overage');
    this.units.splice(index, 1);
    return index >= 0;
  }
}

/** `see(event)` is told of each thing that happens, so that a test can tell what it has covered. */
export class Ledger {
  accounts = new Map<string, Account>();
  overrides = { tokens: {}, allowance: {}, credits: {}, searches: {} };
  /** When each id was first used. */
  ids = new Map();
  running = new Set<any>();

  constructor(
    private clock,
    private see,
  ) {}

  account(name, about) {
    const id = `${name} ${about.grant} ${about.start} ${about.end}`;
    if (!this.accounts.has(id)) this.accounts.set(id, new Account(name, about));
    return this.accounts.get(id);
  }

  private override(name, part) {
    const { value, until = Infinity } = this.overrides[name]?.[part] ?? {};
    return this.clock.ms < until ? value : undefined;
  }

  /** What `caller` may use of a limit now: one line, or one for each live grant, or an empty one. */
  linesOf(name, caller) {
    if (GRANT_LIMITS.includes(name)) {
      const endOf = ({ expires }) => expires ?? Number.MAX_SAFE_INTEGER;
      const live = caller[name]
        .filter((grant) => endOf(grant) > this.clock.ms)
        .sort((a, b) => endOf(a) - endOf(b))
        .map(({ id, amount }) => ({ name, caller, grant: id, limit: amount, cap: 0 }));
      return live.length > 0 ? live : [{ name, caller, grant: '', limit: 0, cap: 0 }];
    }
    const usual = name === 'credits' ? caller.bought : PRICES[name]?.limit[caller.plan];
    const limit = (this.override(name, 'limit') ?? usual) + (this.override(name, 'add') ?? 0);
    const cap = PRICES[name]?.overage?.[caller.plan] ?? 0;
    return [{ name, caller, limit: name === 'daily' ? Infinity : limit, cap }];
  }

  accountOf({ name, caller, grant }, ms = this.clock.ms) {
    return this.account(name, PERIODS[name]?.(ms, caller) ?? { grant });
  }

  private roomOf(line) {
    return Math.max(0, line.limit + line.cap - this.accountOf(line).used);
  }

  /** The lines that can pay for an order, from the limit that it names. */
  chainOf({ product, enters, caller }) {
    const names = PRODUCTS[product];
    return names.slice(names.indexOf(enters)).flatMap((name) => this.linesOf(name, caller));
  }

  /** The least and the most that is reserved. A hold on a grant that is gone may have gone with it. */
  reserved(product, caller) {
    const live = this.chainOf({ product, enters: PRODUCTS[product][0], caller });
    const isLive = ({ grant }) => !grant || live.some((line) => line.grant === grant);
    const works = [...this.running].filter((work) => work.product === product);
    const sure = works.filter(({ tabs }) => tabs[0].lines.every(isLive));
    return [sure, works].map((some) => sum(some.map(({ held }) => held)));
  }

  /** The answers that the gate may give. There are two only if it matters which limit has a hold. */
  verdicts(order) {
    const { product, id, cost, reserve, caller } = order;
    if (PRODUCTS[product].some((name) => this.override(name, 'block'))) return ['blocked'];
    if (this.clock.ms < this.ids.get(id) + DAY_MS) return ['repeat'];
    const spare = sum(this.chainOf(order).map((line) => this.roomOf(line))) - cost - reserve;
    const [least, most] = this.reserved(product, caller);
    if (spare < 0) return ['spent'];
    if (spare >= most) return ['admitted'];
    const isSure = order.enters === PRODUCTS[product][0] && spare < least;
    return isSure ? ['reserved'] : ['admitted', 'reserved'];
  }

  /** Equal for two pieces of work whose units would go to the same accounts, by the same rules. */
  termsOf(lines, isFromOutage) {
    const terms = lines.map((line) => [
      line.name,
      this.accountOf(line).about,
      line.limit,
      `${line.cap}`,
    ]);
    return JSON.stringify([terms, lines.length > 1 && isFromOutage]);
  }

  /** A piece of work keeps the plan, overrides and grants that it was admitted with. */
  admit(order) {
    const chains = [this.chainOf(order)];
    if (order.product === 'chat') chains.push(this.linesOf('daily', order.caller));
    const tabs = chains.map((lines) => ({ lines, units: [] }));
    const work = { ...order, tabs, total: 0, held: 0, startMs: this.clock.ms };
    if (order.id) this.ids.set(order.id, this.clock.ms);
    this.settle(work, order.cost);
    work.held = order.reserve;
    this.running.add(work);
    return work;
  }

  settle(work, total) {
    work.held = Math.max(0, work.held - Math.max(0, total - work.total));
    work.total = total;
    for (const tab of work.tabs) {
      while (tab.units.length < total) this.use(tab, work.isFromOutage);
      while (tab.units.length > total) this.giveBack(tab);
    }
  }

  /** What fits nowhere falls on the last limit, or on the allowance if the store did not admit the work. */
  private use({ lines, units }, isFromOutage) {
    const allowance = lines.find(({ name }) => name in PERIODS) ?? lines[0];
    const line =
      lines.find((it) => this.roomOf(it) > 0) ?? (isFromOutage ? allowance : lines.at(-1));
    const [account, place] = [this.accountOf(line), lines.indexOf(line)];
    this.see(`${line.name}: ${account.use(line)}`);
    const before = units.at(-1);
    if (before?.place === place && before.account !== account) this.see('work in two periods');
    if (before?.account.about.grant && line.grant && before.account !== account) {
      this.see('work on two grants');
    }
    units.push({ account, place });
  }

  /** The last limit of the chain first, and within a limit the latest period. */
  private giveBack({ units }) {
    const last = Math.max(...units.map(({ place }) => place));
    const index = units.findLastIndex(({ place }) => place === last);
    const [{ account }] = units.splice(index, 1);
    if (account.giveBack()) this.see('overage refunded');
    if (account.about.end <= this.clock.ms) this.see('refund to a past period');
  }

  release(work) {
    this.running.delete(work);
  }

  refund(work) {
    this.settle(work, 0);
    this.release(work);
    if (this.ids.get(work.id) === work.startMs) this.ids.delete(work.id);
  }

  /** Added units are judged by `terms`. */
  adjust(account, amount, terms) {
    for (let i = 0; i < amount; i++) account.use(terms);
    for (let i = 0; i > amount && account.used > 0; i--) {
      if (account.giveBack()) this.see('overage forgiven');
    }
  }

  /** Whether the manual gives this adjustment a single result. */
  canAdjust(account, amount, ms = this.clock.ms) {
    const overlaps = (it) => it !== account && it.about.start <= ms && ms < it.about.end;
    if (this.usedAccounts(account.name).some(overlaps)) return false;
    if (amount < 0) {
      const units = [...this.running].flatMap(({ tabs }) => tabs.flatMap((tab) => tab.units));
      const refundable = units.filter((unit) => unit.account === account).length;
      return refundable === 0 || refundable <= account.used + amount;
    }
    // Units that are added to a past period have no moment, so it must have had one limit throughout.
    // Usage past the cap raises that limit too, even if it is refunded.
    const terms = new Set(account.history.map(({ limit, cap }) => `${limit} ${cap}`));
    return (
      !(account.about.end <= this.clock.ms) ||
      (terms.size === 1 && !account.hasPassedCap && account.used > 0)
    );
  }

  balance(name, caller) {
    const lines = this.linesOf(name, caller);
    const accounts = lines.map((line) => this.accountOf(line));
    return {
      limit: sum(lines.map(({ limit }) => limit)),
      used: sum(accounts.map(({ used }) => used)),
      overage: sum(accounts.map(({ overage }) => overage)),
      end: accounts[0]?.about.end,
      grants: accounts.filter((it) => it.about.grant).map((it) => [it.about.grant, it.used]),
    };
  }

  usedAccounts(name) {
    return [...this.accounts.values()].filter((it) => it.name === name && it.used > 0);
  }
}
