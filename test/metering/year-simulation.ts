// The course of a simulated year: trade, outages, deploys and invoice runs.
import { randomUUID } from 'node:crypto';
import { memoryStore } from 'quotagate';
import { collect } from '../support/full-stores';
import { clockAt } from '../support/http';
import { connect } from '../support/shared';
import { DAY_MS, HOUR_MS } from './year-calendar';
import { canFail, startCompany } from './year-company';
import { Customer, randomFrom } from './year-customer';
import { GRANT_LIMITS, PERIODS } from './year-ledger';

const CUSTOMERS = 12;
const MONTHLY_LIMITS = ['tokens', 'allowance', 'searches', 'rows'];

/** Rejects at the first disagreement. Gives how often each kind of event happened. */
export async function runYear(seed, store) {
  const lastStore = (await connect('sqlite', ':memory:')).store;
  const random = randomFrom(seed);
  const clock = clockAt('2026-12-01T00:00:00Z');
  const seen = new Map();
  const see = (event) => void seen.set(event, (seen.get(event) ?? 0) + 1);
  const creditsPolicy = seed % 2 ? 'deny' : 'local';
  const company = await startCompany({ name: randomUUID(), clock, creditsPolicy });
  const customers = Array.from({ length: CUSTOMERS }, (_, i) => {
    const id = i % 3 ? `acct_${i}` : `auth0|müller ${i}`;
    return new Customer(id, random.int(0, 2 ** 31), { clock, company, see });
  });

  /** Customers act at the same time. All end before a failure is reported. */
  async function forAll(action, some = customers) {
    const results = await Promise.allSettled(some.map(action));
    for (const result of results) if (result.status === 'rejected') throw result.reason;
  }

  /** Moves the clock by up to `mostMs`, often to just before or exactly at the end of a period. */
  function passTime(mostMs) {
    const target = clock.ms + random.int(1, mostMs);
    const ends = customers
      .flatMap((customer) =>
        MONTHLY_LIMITS.map((name) => ({ customer, ms: PERIODS[name](clock.ms, customer.row).end })),
      )
      .filter(({ ms }) => ms <= target);
    const end = random.chance(0.4) ? random.pick(ends) : undefined;
    clock.ms = end ? end.ms - random.int(0, 1) : target;
    if (end) see(clock.ms === end.ms ? 'first moment of a period' : 'last moment of a period');
    return end?.customer;
  }

  async function trade(mostMs = 11 * DAY_MS, share = 0.3) {
    const atPeriodEnd = passTime(random.chance(0.3) ? 12 * HOUR_MS : mostMs);
    await forAll((customer) => customer.finishAll(clock.ms - 11 * DAY_MS));
    await forAll(
      async (customer) => {
        await customer.act(4);
        if (!customer.isInOutage) await customer.checkBalances();
      },
      customers.filter((it) => random.chance(share) || it === atPeriodEnd),
    );
  }

  /** Compares a listing with the ledger's accounts that `belongs` accepts. */
  async function checkListing(name, options, belongs: (about) => boolean = () => true) {
    const { gate, nameOf } = random.pick(company.processes);
    const rows = await collect(gate.list(nameOf(name), options));
    const text = (...figures) => JSON.stringify(figures);
    const time = (ms) => ms && new Date(ms);
    let expectedRows = 0;
    for (const customer of customers) {
      const listed = rows
        .filter(({ key }) => key === customer.row.id)
        .map((it) => text(time(it.start), time(it.reset), it.grant, it.used, it.overage ?? 0));
      const expected = customer.ledger
        .usedAccounts(name)
        .filter(({ about }) => belongs(about))
        .map(({ about, used, overage }) =>
          text(time(about.start), time(about.end), about.grant || undefined, used, overage),
        );
      const only = (these, others) => these.filter((it) => !others.includes(it));
      customer.agree(`the list of ${name}`, only(listed, expected), only(expected, listed));
      expectedRows += expected.length;
    }
    expect(rows).toHaveLength(expectedRows);
    return rows;
  }

  let lastRun = clock.ms;
  async function invoice(endedBy) {
    const endedAfter = lastRun;
    for (const name of MONTHLY_LIMITS) {
      const hasEnded = ({ end }) => endedAfter < end && end <= endedBy;
      for (const row of await checkListing(name, { endedAfter, endedBy }, hasEnded)) {
        expect(row.overage).toBe(Math.max(0, row.used - row.limit));
        see(row.overage > 0 ? 'invoice with overage' : 'invoice');
        const lengthMs = Date.parse(row.reset) - Date.parse(row.start);
        if (lengthMs % DAY_MS !== 0) see('invoice across a clock change');
      }
    }
    lastRun = endedBy;
    await forAll((customer) => customer.checkBalances());
  }

  /** Each customer stays with one process, since nothing orders two processes' queued writes. */
  async function outage(state) {
    see(`line ${state}`);
    await forAll((customer) => customer.finishAll());
    for (const customer of customers) customer.pinnedTo = random.pick(company.processes);
    await trade(HOUR_MS, 1);
    company.line.state = state;
    for (const customer of customers) customer.isInOutage = true;
    for (let i = 0; i < 3; i++) await trade(6 * HOUR_MS, 0.6);
    await company.mend();
    for (const customer of customers) {
      Object.assign(customer, { isInOutage: false, pinnedTo: undefined });
    }
    await forAll((customer) => customer.checkBalances());
  }

  async function retire(processes) {
    await forAll((customer) => customer.finishAll());
    await Promise.all(processes.map(({ gate }) => gate.close()));
  }

  let [current, creditsName]: any = [memoryStore(), 'bought'];
  company.deploy(current, creditsName);

  /** Old and new processes both take work for a while. */
  async function rename() {
    const old = company.deploy(current, (creditsName = 'credits'));
    for (const customer of customers) customer.processes = [...old, ...company.processes];
    for (let i = 0; i < 3; i++) await trade();
    for (const customer of customers) customer.processes = undefined;
    await retire(old);
    see('rename');
  }

  /** Copy, deploy, copy again. Half of the customers stay with the old processes in between. */
  async function moveTo(next) {
    const [stay, go] = [0, 1].map((half) => customers.filter((_, i) => i % 2 === half));
    await forAll((customer) => customer.finishAll(), go);
    const old = company.deploy(next, creditsName);
    const copy = async () => (await random.pick(company.processes).gate.copyFrom(current)).counts;
    if ((await copy()) > 0) see('first copy');
    for (const customer of go) customer.forgetOrders();
    for (const customer of stay) customer.processes = old;
    for (let i = 0; i < 3; i++) await trade();
    await retire(old);
    await forAll((customer) => customer.exportThrough(company.processes[0]), stay);
    if ((await copy()) > 0) see('second copy');
    // New processes, which read the copied overrides at once.
    await retire(company.deploy(next, creditsName));
    for (const customer of stay) customer.forgetOrders();
    for (const customer of stay) customer.processes = undefined;
    current = next;
  }

  // December is in memory, the twelve months of 2027 on `store`, and the next January on SQLite.
  const renameMonth = random.int(2, 11);
  for (let month = 0; month < 14; month++) {
    const monthEnd = Date.UTC(2027, month);
    if (month === 1) await moveTo(store);
    if (month === 13) await moveTo(lastStore);
    if (month === renameMonth) await rename();
    if ([2, 7, 10].includes(month) && canFail(current)) await outage(month % 2 ? 'cut' : 'deaf');
    while (clock.ms < monthEnd) await trade();
    await invoice(monthEnd);
  }

  // Once all has ended, every period still agrees, with the corrections made after its invoice.
  await forAll((customer) => customer.finishAll());
  clock.advance(32 * DAY_MS);
  await invoice(clock.ms);
  for (const name of Object.keys(PERIODS)) await checkListing(name, { endedBy: clock.ms });
  for (const name of ['credits', ...GRANT_LIMITS]) await checkListing(name, {});
  for (const { row, ledger } of customers) {
    for (const { id, amount, expires } of row.packs) {
      const { used } = ledger.account('packs', { grant: id });
      if (expires < clock.ms && used > 0 && used < amount) see('grant expired part-spent');
    }
  }
  return seen;
}
