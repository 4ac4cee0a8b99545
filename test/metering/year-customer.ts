// A simulated customer. Each thing that they or support do goes to the gate and to the ledger.
import { DAY_MS, HOUR_MS, momentOf } from './year-calendar';
import { GRANT_LIMITS, Ledger, PERIODS, PRODUCTS, sum } from './year-ledger';

const PLANS = ['free', 'team', 'pro'];
const ZONES = [
  'America/New_York',
  'America/Los_Angeles',
  'America/Santiago',
  'Asia/Kolkata',
  'Australia/Lord_Howe',
  'Pacific/Auckland',
  'UTC',
];
const VERDICTS = {
  blocked: 'blocked',
  duplicate_request: 'repeat',
  quota_reserved: 'reserved',
  limiter_unavailable: 'unavailable',
  monthly_quota_exceeded: 'spent',
  credits_exhausted: 'spent',
  cost_exceeds_limit: 'spent',
};

export function randomFrom(seed) {
  let state = seed;
  function next() {
    state = (state + 0x9e3779b9) | 0;
    let mixed = Math.imul(state ^ (state >>> 16), 0x21f0aaad);
    mixed = Math.imul(mixed ^ (mixed >>> 15), 0x735a2d97);
    return ((mixed ^ (mixed >>> 15)) >>> 0) / 2 ** 32;
  }
  const int = (least, most) => least + Math.floor(next() * (most - least + 1));
  return { int, chance: (p) => next() < p, pick: (list) => list[int(0, list.length - 1)] };
}

export class Customer {
  /** The row in the app's database. A change replaces it, so running work keeps the old one. */
  row;
  ledger: Ledger;
  /** If set, the only processes that the load balancer gives this customer. */
  processes;
  /** If set, the one process that serves them. */
  pinnedTo;
  /** In an outage, for each product, the kind of change that is queued. */
  private queued: Map<string, string> | undefined;
  private outageStartMs;
  private random;
  private jobs = [];
  private orders = [];
  private log = [];
  private count = 0;

  constructor(
    id,
    seed,
    private world: { clock; company; see },
  ) {
    this.random = randomFrom(seed);
    const zone = this.random.pick(ZONES);
    const plan = this.random.pick(PLANS);
    this.row = { id, zone, plan, since: this.anyAnchor(zone), bought: 0, packs: [], trials: [] };
    this.ledger = new Ledger(world.clock, world.see);
  }

  /** Often at a month's end. Never at a local time that daylight saving skips or repeats. */
  private anyAnchor(zone) {
    const { int, pick } = this.random;
    const day = pick([int(1, 31), int(28, 31)]);
    return momentOf(Date.UTC(2026, pick([4, 7, 9]), day, int(4, 22), int(0, 59), int(0, 59)), zone);
  }

  private note(event, details) {
    const name = this.isInOutage ? `${event} in an outage` : event;
    this.world.see(name);
    this.log.push([this.world.clock.ms, name, details]);
  }

  agree(what, ofGate, ofLedger) {
    if (JSON.stringify(ofGate) !== JSON.stringify(ofLedger)) this.fail(what, ofGate, ofLedger);
  }

  /** The error shows what led to it. */
  private fail(what, ofGate, ofLedger) {
    const story = this.log
      .slice(-40)
      .map(
        ([ms, event, details]) =>
          `${new Date(ms).toISOString()} ${event} ${JSON.stringify(details)}`,
      );
    const ending = [
      `${new Date(this.world.clock.ms).toISOString()} disagreement on ${what}`,
      `  gate: ${JSON.stringify(ofGate)}`,
      `ledger: ${JSON.stringify(ofLedger)}`,
    ];
    throw new Error([JSON.stringify(this.row), ...story, ...ending].join('\n'));
  }

  get isInOutage() {
    return this.queued !== undefined;
  }

  set isInOutage(isOut) {
    this.queued = isOut ? new Map() : undefined;
    this.outageStartMs = this.world.clock.ms;
  }

  /**
   * What an outage queues reaches the store in no fixed order, and is split and judged then. So in an
   * outage a customer makes only changes whose order cannot matter: for each product either refunds, or
   * usage under one set of terms. Exports have one price and no cap, and take any mix.
   */
  private mayQueue(product, kind) {
    if (!this.queued || product === 'export') return true;
    if (!this.queued.has(product)) this.queued.set(product, kind);
    return this.queued.get(product) === kind;
  }

  /** A chain's queued usage is split as a whole, so no part of it is one piece of work's to hand back. */
  private mayChange(work, total) {
    if (total < work.total && work.isPooled) return false;
    const terms = this.ledger.termsOf(work.tabs[0].lines, work.isFromOutage);
    if (!this.mayQueue(work.product, total < work.total ? 'refunds' : terms)) return false;
    work.isPooled ||= this.isInOutage && total > work.total && work.tabs[0].lines.length > 1;
    return true;
  }

  private anyProcess() {
    return this.pinnedTo ?? this.random.pick(this.processes ?? this.world.company.processes);
  }

  /** Does a few things, all at the clock's present time. */
  async act(count) {
    const actions = [
      [30, () => this.order(this.newOrder())],
      [6, () => this.retry()],
      [24, () => this.jobs.length > 0 && this.advance(this.random.pick(this.jobs))],
      [3, () => this.changePlan()],
      [3, () => this.receiveGrant()],
      [4, () => this.changeAccount()],
      [3, () => this.isInOutage || this.override()],
      [8, () => this.isInOutage || this.adjust()],
    ].flatMap(([weight, action]: any) => Array(weight).fill(action));
    for (let i = 0; i < count; i++) await this.random.pick(actions)();
  }

  private newOrder() {
    const { int, pick, chance } = this.random;
    const product = pick(['chat', 'chat', 'image', 'image', 'search', 'export']);
    const amount = int(1, { chat: 40, image: 16, search: 12, export: 12 }[product]);
    const reserves = chance(0.4);
    const goesFurther = product === 'image' && !reserves && chance(0.25);
    return {
      product,
      enters: goesFurther ? pick(['packs', 'credits']) : PRODUCTS[product][0],
      cost: reserves ? 0 : amount,
      reserve: reserves ? amount : 0,
      id: chance(0.6) ? `order ${this.count++}` : undefined,
      overHttp: !reserves && chance(0.15),
    };
  }

  private async retry() {
    if (this.orders.length > 0) await this.order(this.random.pick(this.orders.slice(-2)));
  }

  /** A process then judges by what it last saw. Whatever it admits must still be billed exactly. */
  private verdictsInOutage(order) {
    const [verdict] = this.ledger.verdicts(order);
    if (verdict === 'blocked') return [verdict];
    const knowsId = this.ledger.ids.get(order.id) > this.outageStartMs;
    if (verdict === 'repeat' && knowsId) return [verdict];
    return ['admitted', 'spent', 'reserved', 'repeat', 'unavailable'];
  }

  /** In a rolling deploy, a customer of the old processes also reaches a new one. */
  async exportThrough(process) {
    const order = {
      product: 'export',
      enters: 'rows',
      cost: this.random.int(1, 12),
      reserve: 0,
      caller: this.row,
    };
    this.note('usage in two stores', { cost: order.cost });
    this.agree('admission', (await process.charge(order)).ok, true);
    this.ledger.release(this.ledger.admit(order));
  }

  private async order(wanted) {
    const order = { ...wanted, caller: this.row, isFromOutage: this.isInOutage };
    const lines = this.ledger.chainOf(order);
    if (!this.mayQueue(order.product, this.ledger.termsOf(lines, true))) return;
    const process = this.anyProcess();
    const expected = this.isInOutage ? this.verdictsInOutage(order) : this.ledger.verdicts(order);
    const charge = await process.charge(order);
    const verdict = charge.ok ? 'admitted' : (VERDICTS[charge.refusal.error] ?? charge.refusal);
    this.note(verdict, wanted);
    if (!expected.includes(verdict)) this.fail('admission', verdict, expected);
    if (order.id) this.orders.push(wanted);
    if (!charge.ok) return;
    if (order.overHttp) this.world.see('request over HTTP');
    if (order.enters !== PRODUCTS[order.product][0]) this.world.see('cost for a later limit');
    const job = { charge, process, work: this.ledger.admit(order) };
    job.work.isPooled = this.isInOutage && order.cost > 0 && lines.length > 1;
    this.jobs.push(job);
    if (this.random.chance(0.4)) await this.finish(job);
  }

  private async advance(job) {
    if (this.random.chance(0.25)) return this.refund(job);
    await this.settle(job);
    if (this.random.chance(0.5)) await this.release(job);
  }

  private async settle({ charge, process, work }) {
    const total = this.random.int(0, Math.ceil(1.5 * (work.cost + work.reserve)));
    if (!this.mayChange(work, total)) return;
    const { enters, id, total: from } = work;
    this.note(total < from ? 'settle for less' : 'settle', { enters, id, from, total });
    await charge.settle({ [process.nameOf(enters)]: total });
    this.ledger.settle(work, total);
  }

  private async refund(job) {
    if (!this.mayChange(job.work, 0)) return;
    const { enters, id, total } = job.work;
    this.note('refund', { enters, id, total });
    await job.charge.refund();
    this.ledger.refund(job.work);
    this.jobs.splice(this.jobs.indexOf(job), 1);
  }

  private async release(job) {
    await job.charge.release();
    this.ledger.release(job.work);
    this.jobs.splice(this.jobs.indexOf(job), 1);
  }

  private async finish(job) {
    if (job.work.reserve > 0) await this.settle(job);
    await this.release(job);
  }

  async finishAll(startedBy = Infinity) {
    for (const job of this.jobs.filter(({ work }) => work.startMs <= startedBy)) {
      await this.finish(job);
    }
  }

  /** The ids of `once` do not move to another store, so no retry crosses a move. */
  forgetOrders() {
    this.orders = [];
  }

  private changePlan() {
    const plan = this.random.pick(PLANS.filter((it) => it !== this.row.plan));
    const isUp = PLANS.indexOf(plan) > PLANS.indexOf(this.row.plan);
    this.note(isUp ? 'upgrade' : 'downgrade', { from: this.row.plan, plan });
    this.row = { ...this.row, plan };
  }

  private receiveGrant() {
    const { int, pick, chance } = this.random;
    const name = pick(GRANT_LIMITS);
    // Whole weeks, so that some expire together.
    const week = Math.floor(this.world.clock.ms / (7 * DAY_MS)) + int(1, 8);
    const expires = chance(0.85) ? week * 7 * DAY_MS : undefined;
    const grant = { id: `grant ${this.count++}`, amount: int(1, 25), expires };
    this.note('grant', { name, ...grant });
    this.row = { ...this.row, [name]: [...this.row[name], grant] };
  }

  private changeAccount() {
    const { int, pick, chance } = this.random;
    const [event, change]: any[] = chance(0.4)
      ? ['purchase', { bought: this.row.bought + int(5, 50) }]
      : pick([
          ['grant withdrawn', { packs: this.row.packs.slice(0, -1) }],
          ['new anchor', { since: this.anyAnchor(this.row.zone) }],
        ]);
    if (change.since && this.jobs.length > 0) return;
    this.note(event, change);
    this.row = { ...this.row, ...change };
  }

  private async override() {
    const { int, pick, chance } = this.random;
    const name = pick(['tokens', 'tokens', 'allowance', 'searches', 'credits']);
    const part = pick(['limit', 'add', 'add', 'block']);
    const value = { limit: pick([int(0, 150), 1_000_000]), add: int(1, 40), block: true }[part];
    const isEndless = part !== 'block' && (name === 'credits' || chance(0.1));
    const hours = int(1, part === 'block' || value === 1_000_000 ? 100 : 1000);
    const until = isEndless ? undefined : this.world.clock.ms + hours * HOUR_MS;
    const parts = this.ledger.overrides[name];
    const lifted = chance(0.4) && Object.keys(parts)[0];
    if (name === 'credits' && part === 'limit') return;
    if (lifted) delete parts[lifted];
    else parts[part] = { value, until };
    const change = lifted ? { [lifted]: null } : { [part]: value, until };
    this.note(lifted ? 'override lifted' : `override of ${part}`, { name, ...change });
    // Each process is told, since the others would learn of it only after seconds of real time.
    for (const { gate, nameOf } of this.processes ?? this.world.company.processes) {
      await gate.override(nameOf(name), this.row.id, change);
    }
  }

  private async adjust() {
    const { int, pick, chance } = this.random;
    const { ledger, row, world } = this;
    const line = pick(ledger.linesOf(pick(['tokens', ...Object.values(PRODUCTS).flat()]), row));
    if (line.grant === '') return;
    const { name, grant } = line;
    const at = PERIODS[name] && chance(0.4) ? world.clock.ms - int(1, 40) * DAY_MS : undefined;
    const account = ledger.accountOf(line, at);
    const isPast = account.about.end <= world.clock.ms;
    const amount = chance(0.5) ? -int(1, 30) : int(1, 20);
    const terms = isPast ? account.history[0] : line;
    if (!terms || !ledger.canAdjust(account, amount, at)) return;
    const once = `case ${this.count++}`;
    const event = `${amount < 0 ? 'credit' : 'debit'} to ${isPast ? 'a past period' : grant ? 'a grant' : 'a balance'}`;
    this.note(event, { name, amount, grant, at: at && new Date(at), before: account.used });
    ledger.adjust(account, amount, terms);
    for (let tries = pick([1, 1, 2]); tries > 0; tries--) {
      if (tries > 1) world.see('adjustment sent twice');
      const { gate, nameOf } = this.anyProcess();
      const caller = { customer: terms.caller };
      const result = await gate.adjust(nameOf(name), caller, amount, { at, grant, once });
      this.agree(event, [result.used, result.overage ?? 0], [account.used, account.overage]);
    }
  }

  async checkBalances() {
    const { gate, nameOf } = this.anyProcess();
    const usage = await gate.usage({ customer: this.row });
    for (const name of ['daily', ...Object.values(PRODUCTS).flat()]) {
      const { limit, used, overage = 0, reset, grants = [] } = usage[nameOf(name)];
      const end = reset && Date.parse(reset);
      const balance = { limit, used, overage, end, grants: grants.map((it) => [it.id, it.used]) };
      this.agree(name, balance, this.ledger.balance(name, this.row));
    }
    for (const [product, names] of Object.entries(PRODUCTS)) {
      const reserved = sum(names.map((name) => usage[nameOf(name)].reserved ?? 0));
      const [least, most] = this.ledger.reserved(product, this.row);
      if (reserved < least || reserved > most) {
        this.fail(`holds for ${product}`, reserved, [least, most]);
      }
    }
  }
}
