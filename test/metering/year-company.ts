// The company's side of the simulated year: its gates, its deploys, and a line to the store that can fail.
import express from 'express';
import { memoryStore, quotagate, refund, settle } from 'quotagate';
import { later, listen, showError, until } from '../support/http';
import { PRICES } from './year-ledger';

const anchor = (req) => req.customer.since;
const timeZone = (req) => req.customer.zone;
// The clock jumps by days, and no work may outlive its lease.
const held = { lease: '24d' };
const monthly = { ...held, per: 'month', keep: '500d' };

function limitsOf({ creditsName, creditsPolicy }) {
  const prepaid = { ...held, whenStoreFails: creditsPolicy };
  return {
    tokens: { ...PRICES.tokens, ...monthly, anchor, timeZone, unit: 'tokens' },
    daily: { ...held, limit: Infinity, per: 'day', keep: '500d', timeZone, unit: 'tokens' },
    allowance: { ...PRICES.allowance, ...monthly, anchor, spillTo: 'packs' },
    packs: { ...prepaid, grants: (req) => req.customer.packs, spillTo: creditsName },
    [creditsName]: {
      ...prepaid,
      limit: (req) => req.customer.bought,
      per: 'lifetime',
      ...(creditsName !== 'bought' && { storedAs: 'bought' }),
    },
    trials: { ...prepaid, grants: (req) => req.customer.trials, spillTo: 'searches' },
    searches: { ...PRICES.searches, ...monthly, timeZone },
    rows: { ...PRICES.rows, ...monthly },
    repeats: { once: (req) => req.orderId },
  };
}

export const canFail = (store) => !(store instanceof memoryStore().constructor);

/**
 * `store` behind a line whose `state` is 'up', 'cut', or 'deaf', where writes arrive and their replies
 * are lost. As with the bundled stores, a failed call can be finished later without counting twice.
 */
function behindLine(store, line) {
  const fail = (retry) => Promise.reject(Object.assign(new Error('no connection'), { retry }));
  async function send(call) {
    if (line.state === 'cut') return fail(() => send(call));
    const reply = await call();
    const receive = () => (line.state === 'up' ? Promise.resolve(reply) : fail(receive));
    return receive();
  }
  const calls = ['charge', 'refund', 'read', 'inspect', 'reset', 'readOverrides'];
  return new Proxy(
    {},
    {
      get(_target, name: string) {
        if (name === 'close') return undefined; // The store outlives a deploy.
        if (calls.includes(name)) return (...args) => send(() => store[name](...args));
        return typeof store[name] === 'function' ? store[name].bind(store) : store[name];
      },
    },
  );
}

/** @param creditsPolicy The `whenStoreFails` of grants and credits. Their default would wait 5 s. */
export async function startCompany({ name, clock, creditsPolicy }) {
  const line = { state: 'up' };
  const requests = new Map();
  let requestCount = 0;
  const app = express().post('/:number', (req, res, next) => {
    const { process, order, settings } = requests.get(req.params.number);
    Object.assign(req, { customer: order.caller, orderId: order.id });
    requests.set(req.params.number, req);
    process.gate.route(settings)(req, res, (error) => (error ? next(error) : res.json({})));
  });
  const { url } = await listen(app.use(showError));

  async function overHttp(process, order, settings) {
    const number = String(requestCount++);
    requests.set(number, { process, order, settings });
    const response = await fetch(`${url}/${number}`, { method: 'POST' });
    const [body, req] = [(await response.json()) as object, requests.get(number)];
    requests.delete(number);
    return {
      ok: response.ok,
      refusal: { ...body, status: response.status },
      settle: (costs) => settle(req, costs),
      refund: () => refund(req),
      release() {},
    };
  }

  /** One of the app's processes. `nameOf` gives its name for a limit of the ledger's. */
  function startProcess(store, creditsName) {
    const gate: any = quotagate({
      name,
      store: canFail(store) ? behindLine(store, line) : store,
      storeTimeoutMs: 20_000,
      now: clock.now,
      overrides: true,
      plans: ['free', 'team', 'pro'],
      plan: (req: any) => req.customer.plan,
      key: (req: any) => req.customer.id,
      limits: limitsOf({ creditsName, creditsPolicy }) as any,
      buckets: {
        chat: ['tokens', 'daily', 'repeats'],
        image: ['allowance', 'repeats'],
        search: ['trials', 'repeats'],
        export: ['rows', 'repeats'],
      },
      bucket: 'chat',
    });
    gate.on('storeDown', () => {});
    later(() => ((line.state = 'up'), gate.close()));
    const process = {
      gate,
      nameOf: (limit) => (limit === 'credits' ? creditsName : limit),
      charge(order) {
        const { product, enters, cost, reserve, caller, id } = order;
        const amount = { [process.nameOf(enters)]: cost + reserve };
        const settings = { bucket: product, [reserve ? 'reserve' : 'cost']: amount };
        if (order.overHttp) return overHttp(process, order, settings);
        return gate.charge({ customer: caller, orderId: id }, settings);
      },
    };
    return process;
  }

  const company = {
    line,
    processes: [] as ReturnType<typeof startProcess>[],
    /** Starts two processes that take all new work. Gives the two that they replace. */
    deploy(store, creditsName) {
      const old = company.processes;
      company.processes = [startProcess(store, creditsName), startProcess(store, creditsName)];
      return old;
    },
    async mend() {
      line.state = 'up';
      await until(() => company.processes.every(({ gate }) => !gate.isStoreDown));
    },
  };
  return company;
}
