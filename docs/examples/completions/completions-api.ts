import express, { type ErrorRequestHandler, type Request, type Response } from 'express';
import { settle, validate } from 'quotagate';
import { dashboard } from 'quotagate/dashboard';
import { limitsPage } from 'quotagate/docs';
import type { Api, ApiOptions } from '../example';
import { runBatch, type Batch } from './batch';
import { authenticate, sampleCustomers, type Customer } from './customers';
import { correctLastInvoice, invoiceRun, lastInvoice } from './invoice';
import { createGate, type CompletionsGate } from './metering';
import { estimate, mirrorModel, promptTokens, type Model } from './model';

export interface CompletionsOptions extends ApiOptions {
  customers?: Customer[];
  model?: Model;
}

const CREDITS_PER_IMAGE = 4;
/** A crash loses fewer tokens than this from a stream's bill. */
const SETTLE_EVERY = 100;

const prompt = { type: 'string', minLength: 1, maxLength: 4000 };
const completion = {
  type: 'object',
  required: ['prompt', 'max_tokens'],
  properties: { prompt, max_tokens: { type: 'integer', minimum: 1, maximum: 4000 } },
};
const batch = { type: 'array', minItems: 1, maxItems: 20, items: completion };
const image = { type: 'object', required: ['prompt'], properties: { prompt } };
const correction = {
  type: 'object',
  required: ['dispute', 'waive'],
  properties: {
    dispute: { type: 'string', minLength: 1, maxLength: 100 },
    waive: { type: 'integer', minimum: 1, maximum: Number.MAX_SAFE_INTEGER },
  },
};

/** Sends server-sent events. A client that leaves pays for the prompt and for what it was sent. */
async function streamCompletion(model: Model, req: Request, res: Response): Promise<void> {
  const send = (event: object): unknown => res.write(`data: ${JSON.stringify(event)}\n\n`);
  let tokens = promptTokens(req.body);
  res.type('text/event-stream').flushHeaders();
  try {
    for await (const token of model(req.body)) {
      if (res.closed) break;
      send({ token });
      if (++tokens % SETTLE_EVERY === 0) await settle(req, { tokens });
    }
  } finally {
    await settle(req, { tokens });
  }
  send({ tokens });
  res.end();
}

const whenStoreIsDown: ErrorRequestHandler = (error, _req, res, next) => {
  if (error.code !== 'QUOTAGATE_STORE_DOWN') return next(error);
  res.status(503).json({ error: 'usage_unavailable' });
};

export function createCompletionsApi(
  options: CompletionsOptions,
): Required<Api> & { gate: CompletionsGate } {
  const {
    now = Date.now,
    customers = Object.values(sampleCustomers(now())),
    model = mirrorModel,
  } = options;
  const gate = createGate(options);
  /** Each customer's latest. */
  const batches = new Map<string, Batch>();
  /** Work that can outlive its connection, and has yet to settle. */
  const running = new Set<Promise<unknown>>();
  const track = (work: Promise<unknown>): Promise<unknown> => {
    running.add(work);
    return work.finally(() => running.delete(work));
  };

  const app = express();
  app.get('/limits', (_req, res) => {
    res.type('text/markdown').send(limitsPage(gate, { title: 'Completions API limits' }));
  });
  // The example listens on loopback, and trusts whoever opens it there. A real app checks a sign-in.
  const isLocal = (req: Request): boolean => ['127.0.0.1', 'localhost'].includes(req.hostname);
  const customersById = new Map(customers.map((customer) => [customer.id, customer]));
  app.use(
    '/dashboard',
    dashboard(gate, {
      authorize: (req) => isLocal(req) && 'write',
      caller(id) {
        const customer = customersById.get(id);
        return customer && { customer };
      },
    }),
  );
  app.use('/invoices', (req, res, next) => (isLocal(req) ? next() : void res.sendStatus(403)));
  app.get('/invoices', async (_req, res) => {
    const invoices = [];
    for await (const invoice of invoiceRun(gate, customers, new Date(now()))) {
      invoices.push(invoice);
    }
    res.json(invoices);
  });
  app.post('/invoices/:id/corrections', validate({ body: correction }), async (req, res) => {
    const customer = customersById.get(req.params.id);
    const invoice = customer && (await correctLastInvoice(gate, customer, req.body));
    res.status(invoice ? 200 : 404).json(invoice ?? { error: 'no_invoice' });
  });
  // By address, and before authentication, so that it also counts requests with a wrong key.
  app.use(gate.ceiling({ name: 'flood', limit: 6000, per: 'minute' }));
  app.use(authenticate(customers));

  app.post(
    '/v1/completions',
    gate.route({
      label: 'POST /v1/completions',
      schema: { body: completion },
      bucket: 'completion',
      // This covers `tokenRate` too, since that has the same unit.
      reserve: { tokens: (req) => estimate(req.body) },
    }),
    (req, res) => track(streamCompletion(model, req, res)),
  );

  app.post(
    '/v1/batch',
    gate.route({ label: 'POST /v1/batch', schema: { body: batch } }),
    ({ customer, body }, res) => {
      if (batches.get(customer.id)?.status === 'running') {
        return void res.status(409).json({ error: 'batch_running' });
      }
      const started: Batch = { status: 'running', answers: [] };
      batches.set(customer.id, started);
      track(runBatch(gate, model, customer, body, started.answers)).then(
        (outcome) => Object.assign(started, outcome),
        (error: unknown) => {
          console.error(error);
          Object.assign(started, { status: 'stopped', error: 'internal_error' });
        },
      );
      res.status(202).json(started);
    },
  );

  app.get('/v1/batch', gate, (req, res) => {
    const latest = batches.get(req.customer.id);
    res.status(latest ? 200 : 404).json(latest ?? { error: 'no_batch' });
  });

  app.post(
    '/v1/images',
    gate.route({
      label: 'POST /v1/images',
      schema: { body: image },
      bucket: 'image',
      cost: { credits: CREDITS_PER_IMAGE },
    }),
    (req, res) => void res.json({ caption: req.body.prompt, image: '[^_^]' }),
  );

  app.get('/v1/usage', gate, async (req, res) => void res.json(await gate.usage(req)));
  app.get('/v1/invoice', gate, async (req, res) => {
    const invoice = await lastInvoice(gate, req.customer);
    res.status(invoice ? 200 : 404).json(invoice ?? { error: 'no_invoice_yet' });
  });
  app.use(whenStoreIsDown);

  return { app, gate, finishWork: () => Promise.allSettled(running) };
}
