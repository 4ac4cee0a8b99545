import type { FrameworkRequest } from './middleware';

const EXPRESS_GETTER =
  "functionip(){vartrust=this.app.get('trustproxyfn');returnproxyaddr(this,trust);}";

/** Unlike a property descriptor, this follows the prototype chain. */
const { __lookupGetter__: lookUpGetter } = Object.prototype as {
  __lookupGetter__(name: string): object | undefined;
};

let lastGetter: object | undefined;
let isLastFromExpress = false;

/**
 * `req.ip`, at a third of its cost for a request that was not forwarded: whatever `trust proxy`
 * is, Express's own getter then gives the socket's address.
 *
 * Express gives each request a hidden class of its own, so `req.x` always misses V8's inline cache.
 * `Reflect.get` does not try it.
 */
export function requestIp(req: FrameworkRequest): string | undefined {
  const getter = lookUpGetter.call(req, 'ip');
  if (getter !== lastGetter) {
    lastGetter = getter;
    isLastFromExpress = String(getter).replace(/\s/g, '') === EXPRESS_GETTER;
  }
  return isLastFromExpress && Reflect.get(req, 'headers')['x-forwarded-for'] === undefined
    ? Reflect.get(req, 'socket').remoteAddress
    : Reflect.get(req, 'ip');
}
