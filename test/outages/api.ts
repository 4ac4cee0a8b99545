import { fork } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import express from 'express';
import { quotagate } from 'quotagate';
import { byKey, clockAt, later, serve, tally, until } from '../support/http';
import { connect, load, patient } from '../support/shared';

/** An API on default outage settings, and a second opinion of what the store holds. */
export async function apiOn(store, kind, port, more = {}) {
  const options = {
    name: randomUUID(),
    limit: 100,
    per: 'day',
    key: byKey,
    now: clockAt().now,
    ...more,
  };
  const gate = quotagate({ ...options, store });
  const events = [];
  gate.on('storeDown', () => events.push('down')).on('storeUp', () => events.push('up'));
  const api = await serve(express, gate);
  let witness;
  const stored = async (key = 'caller') => {
    witness ??= quotagate({
      ...options,
      ...patient(),
      name: options.name,
      store: (await connect(kind, port)).store,
    });
    return (await witness.usage({ headers: { 'x-key': key } })).default.used;
  };
  const expectStored = async (used, key?) => {
    await until(() => !gate.isStoreDown);
    await until(async () => (await stored(key)) === used, 3000).catch(() => {});
    expect(await stored(key)).toBe(used);
  };
  const hit = async (count, callers = 16, key?) =>
    tally(await load(count, callers, () => api.url, key));
  return Object.assign(api, { gate, options, events, hit, expectStored });
}

/** Runs api-process.js. */
export async function startProcess(setting) {
  const program = require.resolve('./api-process.js');
  const child = fork(program, [JSON.stringify(setting)], { execArgv: [] });
  const exited = once(child, 'exit');
  later(() => child.kill('SIGKILL'));
  const [port] = await once(child, 'message');
  child.disconnect();
  return { url: `http://127.0.0.1:${port}`, terminate: () => (child.kill('SIGTERM'), exited) };
}
