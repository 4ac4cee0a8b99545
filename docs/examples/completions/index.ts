import { JSON_TYPE, type Example } from '../example';
import { createCompletionsApi } from './completions-api';
import { sampleCustomers } from './customers';
import { addHistory, demoCustomers, startTraffic } from './demo';

const HELLO = `{"prompt":"one two three four five","max_tokens":500}`;
const LONG = `{"prompt":"${'la '.repeat(15)}","max_tokens":500}`;
const CAT = `{"prompt":"a cat"}`;
const REFUSAL = `| grep -Eo 'HTTP/1.1 4.*|\\{"error[^}]*\\}'`;

export const completions: Example = {
  title: 'Completions API',
  dashboardPath: '/dashboard',
  async create(openStore) {
    await addHistory(openStore());
    const customers = [...Object.values(sampleCustomers()), ...demoCustomers];
    const { app, gate, finishWork } = createCompletionsApi({ store: openStore(), customers });
    const stopTraffic = startTraffic(gate);
    return { app, gate, finishWork: () => Promise.all([stopTraffic(), finishWork()]) };
  },
  commands(url) {
    const get = (key: string, path: string): string =>
      `curl -siN '${url}${path}' -H 'X-Api-Key: ${key}'`;
    const post = (key: string, path: string, body: string): string =>
      `${get(key, path)} ${JSON_TYPE} -d '${body}'`;
    return `
# 200: a stream that reserves 505 tokens, and settles for 10
${post('pro-key', '/v1/completions', HELLO)}

# 429 too_many_concurrent: two streams at once, on a plan of one
${post('free-key', '/v1/completions?n=[1-2]', LONG)} --parallel --parallel-immediate --no-progress-meter ${REFUSAL}

# 202: a background job on the same quota; GET /v1/batch shows its answers
${post('pro-key', '/v1/batch', `[${HELLO}]`)}

# 429 monthly_quota_exceeded: four images at 4 credits each, with 6 for the month, 4 from a promotion and 4 bought
${post('free-key', '/v1/images?n=[1-4]', CAT)} ${REFUSAL}

# 409: an image that is asked for twice with one Idempotency-Key, and charged once
${post('pro-key', '/v1/images?n=[1-2]', CAT)} -H 'Idempotency-Key: cat-1' ${REFUSAL}

# 200: usage so far, in the customer's own month
${get('pro-key', '/v1/usage')}

# 200: last month's invoice, of a customer with overage
${get('acme-key', '/v1/invoice')}

# 200: the same invoice, corrected after a dispute
curl -si ${url}/invoices/acme/corrections ${JSON_TYPE} -d '{"dispute":"dispute-88","waive":50000}'

# 200: the invoice run, for every customer
curl -si ${url}/invoices
`;
  },
};
