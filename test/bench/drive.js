// Sends requests through middleware with Node's real request and response objects, and no socket.
const assert = require('node:assert');
const { IncomingMessage, ServerResponse } = require('node:http');

const socket = { remoteAddress: '127.0.0.1', readable: true, destroy() {} };

/** A flat 24-character string, as Node's parser gives a header. */
const keyFor = (n) => Buffer.from(`key_${String(n).padStart(20, '0')}`).toString('latin1');

function newRequest(key, url = '/') {
  const req = new IncomingMessage(socket);
  req.method = 'GET';
  req.url = url;
  req.headers = { host: 'bench', 'x-key': key };
  return req;
}

/** Runs a stack as a framework would, and then turns the response's head into text. */
function plainly(stack) {
  return (req, res, done) => {
    let index = 0;
    const next = (error) => {
      if (error) throw error;
      if (index < stack.length) return stack[index++](req, res, next);
      res.writeHead(200);
      done();
    };
    next();
  };
}

function throughExpress(stack) {
  const app = require('express')();
  for (const middleware of stack) app.use(middleware);
  app.use((req, res) => {
    res.writeHead(200);
    req.done();
  });
  return (req, res, done) => {
    req.done = done;
    app(req, res);
  };
}

/** Sends `count` requests from `callers` callers. Gives each one's share of CPU and elapsed time. */
async function drive(handle, count, requestFor, callers = 1) {
  let sent = 0;
  let last;
  const caller = (resolve) => {
    // Loops while the stack is synchronous, so that none pays for a promise that it did not make.
    while (sent < count) {
      let isWaiting = false;
      let isDone = false;
      last = requestFor(sent++);
      handle(last, new ServerResponse(last), () => (isWaiting ? caller(resolve) : (isDone = true)));
      if (!isDone) return void (isWaiting = true);
    }
    resolve();
  };
  const startCpu = process.cpuUsage();
  const startMs = performance.now();
  await Promise.all(Array.from({ length: callers }, () => new Promise(caller)));
  const { user, system } = process.cpuUsage(startCpu);
  return {
    cpuUs: (user + system) / count,
    elapsedUs: (1000 * (performance.now() - startMs)) / count,
    last,
  };
}

function assertCounted(contender, req, expected) {
  for (const used of contender.usedBy?.(req) ?? []) {
    assert.equal(used, expected, 'it did not count');
  }
}

module.exports = { assertCounted, drive, keyFor, newRequest, plainly, throughExpress };
