import type { IncomingMessage, ServerResponse } from 'node:http';
import parseurl from 'parseurl';
import type { Gate } from '../gate/gate';
import { asError } from '../support/async';
import type { Callback } from '../support/callback';
import { forCallback, type Middleware } from '../support/middleware';
import { assertOption, checkCallbacks, checkFields } from '../support/options';
import { Activity } from './activity';
import { redirectToAnswer, takeAnswer } from './answer';
import { submit } from './changes';
import { sendCsv } from './csv';
import { isAction } from './forms';
import { keyPage } from './key-page';
import { HEADERS, sendPage } from './layout';
import { filterOf, limitPage } from './limit-page';
import { limitsOf } from './limits';
import { isStoreDown, Listings, listOptionsOf, problemOf, UNKNOWN } from './listings';
import { overridesPage } from './overrides-page';
import { overviewPage } from './overview-page';
import { messagePage } from './parts';
import { originProblem, readForm } from './posts';
import { chosenLimit, type FindCaller, type Page, type View } from './view';

export interface DashboardOptions {
  /** Asked on every request. `'read'` may look, `'write'` may also change, and all else gets 403. */
  authorize: Callback<'read' | 'write' | '' | false | null | undefined>;
  /**
   * Gives the object that `gate.usage` takes for a key, or nothing for a key that the app does not
   * know. With it, a key's page shows what that customer's own headers do, and needs no scan.
   */
  caller?: FindCaller;
}

/** Middleware that serves the operator's pages at the path where it is mounted. */
export function dashboard<L extends string, B extends string, P extends string>(
  gate: Gate<L, B, P>,
  options: DashboardOptions,
): Middleware {
  assertOption(typeof gate?.list === 'function', "dashboard's first argument", 'a gate', gate);
  checkFields(options, ['authorize', 'caller'], "dashboard's options");
  const { authorize, caller } = options;
  const expected = "a function that gives 'read' or 'write'";
  assertOption(typeof authorize === 'function', 'authorize', expected, authorize);
  checkCallbacks({ caller });
  const shared = { gate, caller, activity: new Activity(gate), listings: new Listings(gate) };

  async function serve(req: IncomingMessage, res: ServerResponse): Promise<void> {
    const role = await authorize(forCallback(req));
    res.setHeaders(HEADERS);
    if (role !== 'read' && role !== 'write') {
      return sendPage(res, messagePage(403, 'No access', 'You may not see this page.'));
    }
    const description = gate.describe(); // Each time, as ceilings can be added later.
    const query = new URLSearchParams(parseurl(req)?.search ?? '');
    const known = {
      ...shared,
      limits: limitsOf(description),
      hasOverrides: description.overrides === true,
      canWrite: role === 'write',
      query,
      answer: takeAnswer(req, res, query),
    };
    const respond = async (view: View): Promise<void> => {
      const page = await (req.method === 'POST' ? change(view, req, res) : show(view, res));
      if (page) sendPage(res, page, view);
    };
    try {
      await respond({ ...known, nowMs: await gate.ping(), isDown: false });
    } catch (error) {
      if (!isStoreDown(error)) throw error;
      // The whole page is made again, so that it has no figure from before the failure.
      await respond({ ...known, nowMs: Date.now(), isDown: true });
    }
  }

  return function quotagateDashboard(req, res, next) {
    const isKnownMethod = ['GET', 'HEAD', 'POST'].includes(req.method ?? '');
    if (!isKnownMethod || parseurl(req)?.pathname !== '/') return next();
    serve(req, res).catch((error) => next(asError(error)));
  };
}

const NOT_FOUND = messagePage(404, 'Not found', 'This gate has no such limit or action.');

/** Gives the page to send, or nothing if it has answered by itself. */
async function show(view: View, res: ServerResponse): Promise<Page | void> {
  const { gate, query } = view;
  const key = query.get('key') || query.get('find')?.trim();
  if (query.get('page') === 'overrides') return overridesPage(view);
  if (key) return keyPage(view, key);
  if (!query.has('limit')) return overviewPage(view);

  const limit = chosenLimit(view);
  const filter = filterOf(view);
  if (limit === undefined) return NOT_FOUND;
  if (query.get('page') !== 'csv' || typeof filter === 'string') return limitPage(view, limit);
  if (view.isDown) return messagePage(503, 'No download', UNKNOWN);
  try {
    const period = query.get('ended') ? `ended-${query.get('ended')}` : query.get('at') || 'now';
    const rows = gate.list(limit.target, listOptionsOf(filter, view.nowMs));
    await sendCsv(res, `${limit.name}-${period}`, rows, view.nowMs);
  } catch (error) {
    return messagePage(400, 'No download', problemOf(error));
  }
}

const UNCONFIRMED =
  'The store did not confirm the change, which may or may not have been made. When the store is ' +
  'back, reload this page to send the form again. It is not carried out twice.';

/** Gives the page to send, or nothing if it has answered by itself. */
async function change(view: View, req: IncomingMessage, res: ServerResponse): Promise<Page | void> {
  const { query } = view;
  const notChanged = (status: number, why: string): Page => messagePage(status, 'Not changed', why);
  if (!view.canWrite) return notChanged(403, 'You may look, but not make changes.');
  const problem = originProblem(req);
  if (problem) return notChanged(403, problem);
  const key = query.get('key');
  const action = query.get('do');
  if (!isAction(action) || (action !== 'lift' && !(key && chosenLimit(view)))) return NOT_FOUND;
  const needsOverrides = action !== 'reset' && action !== 'adjust';
  if (needsOverrides && !view.hasOverrides) return notChanged(400, 'Overrides are off.');
  if (view.isDown) return messagePage(503, 'Not confirmed', UNCONFIRMED);

  const result = await submit(view, action, await readForm(req));
  if (typeof result === 'string') return redirectToAnswer(res, query, action, result);
  return key ? keyPage(view, key, result) : overridesPage(view, result);
}
