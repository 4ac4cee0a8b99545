// Sends requests through middleware with Node's real request and response objects, and no socket.
const { IncomingMessage, ServerResponse } = require('node:http');
const { keyFor } = require('../fixtures/keys');

const socket = { remoteAddress: '127.0.0.1', readable: true, destroy() {} };

function newRequest(key) {
  const req = new IncomingMessage(socket);
  req.method = 'GET';
  req.url = '/';
  req.headers = { host: 'bench', 'x-key': key };
  return req;
}

/** Runs a stack as a framework would, and then turns the response's head into text. */
function handle(stack, req, res, done) {
  let index = 0;
  const next = (error) => {
    if (error) throw error;
    if (index < stack.length) return stack[index++](req, res, next);
    res.writeHead(200);
    done();
  };
  next();
}

/** Sends `count` requests from `callers` callers. Gives each one's share of CPU and elapsed time. */
async function drive(stack, { count, requestFor = (i) => newRequest(keyFor(i)), callers = 1 }) {
  let sent = 0;
  let lastResponse;
  const caller = (resolve) => {
    // Loops while the stack is synchronous, so that none pays for a promise that it did not make.
    while (sent < count) {
      let isWaiting = false;
      let isDone = false;
      const req = requestFor(sent++);
      lastResponse = new ServerResponse(req);
      handle(stack, req, lastResponse, () => (isWaiting ? caller(resolve) : (isDone = true)));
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
    lastResponse,
  };
}

module.exports = { drive, newRequest };
