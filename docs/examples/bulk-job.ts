// Creates many pages in the workspace example: npm run bulk-job -- [count] [base URL]
import { createClient, type Grant } from 'quotagate/client';

async function main(count: number, baseUrl: string): Promise<void> {
  let done = 0;
  const login = createClient({ baseUrl });
  const api = createClient({
    baseUrl,
    async token(): Promise<Grant> {
      const grant = await login.json<{ token: string; expires_in: number }>('/v1/token', {
        method: 'POST',
        json: { key_id: 'acme-import', key_secret: 'acme-import-secret' },
      });
      return { token: grant.token, expiresIn: grant.expires_in };
    },
    onWait({ reason, waitMs }) {
      console.log(`${done}/${count} done; waiting ${Math.ceil(waitMs / 1000)} s (${reason})`);
    },
  });

  // Everything starts at once. The client holds back what the budget does not cover yet.
  const jobs = Array.from({ length: count }, async (_, i) => {
    await api.json('/v1/pages', { method: 'POST', json: { title: `Imported page ${i + 1}` } });
    if (++done % 200 === 0) console.log(`${done}/${count} done`);
  });
  const failures = (await Promise.allSettled(jobs)).filter((job) => job.status === 'rejected');
  console.log(`Finished: ${done} created, ${failures.length} failed.`);
  if (failures.length > 0) throw failures[0].reason;
}

const [count = '1800', baseUrl = 'http://127.0.0.1:3000'] = process.argv.slice(2);
main(Number(count), baseUrl).catch((error: Error) => {
  console.error(error.message);
  process.exitCode = 1;
});
