// The only code that reads what Express does not document: the stacks of its routers. Whatever it
// does not recognise counts as plain middleware, and a walk that fails finds nothing.
import { METHODS } from 'node:http';
import type { FrameworkRequest } from '../support/middleware';

/** An item of a router's stack: a route, or what `use` was given. */
interface Layer extends Matched {
  readonly handle: Handler;
  readonly route?: { readonly path: unknown; readonly methods: Record<string, boolean> };
  /** Express 5 returns what it matched. Express 4 returns `true`, and keeps that in the layer. */
  match(path: string): boolean | Matched;
}

interface Matched {
  readonly path: string;
  /** Decoded. Express 5 gives a wildcard's value as a list of segments. */
  readonly params: Record<string, string | string[] | undefined>;
}

/** Middleware, a router or an app. */
interface Handler {
  readonly length?: number;
  readonly stack?: Layer[];
  readonly _router?: Handler;
  readonly router?: Handler;
  readonly settings?: object;
  path?(): string;
}

/** A layer that a request would meet. */
export interface MatchedLayer {
  readonly layer: Layer;
  /** Whether it is a route, or is mounted at a path. */
  readonly hasPath: boolean;
  /** Whether it is a route for particular methods. Those of `app.all` often pass a request on. */
  readonly isOperation: boolean;
  /** What mounts have left of the path. */
  readonly rest: string;
  readonly params: Matched['params'];
}

/**
 * The routes and middleware that Express would offer a request with this whole path, in order.
 * None is run. A mounted app or a wrapped router is one step, and Connect has no steps.
 */
export function stepsFor(req: FrameworkRequest, wholePath: string): MatchedLayer[] {
  const method = req.method?.toLowerCase() ?? '';
  const walk = (stack: Layer[], path: string): MatchedLayer[] =>
    stack.flatMap((layer) => {
      const result = layer.match(path);
      const methods = layer.route?.methods;
      const isErrorHandler = layer.handle.length === 4;
      if (!result || isErrorHandler || (methods && !allows(methods, method))) return [];
      const { path: prefix, params } = result === true ? layer : result;
      const inner = stackOf(layer.handle);
      if (inner) return walk(inner, path.slice(prefix.length) || '/');
      const isOperation = methods !== undefined && !isForAll(methods);
      const hasPath = methods !== undefined || prefix !== '';
      return { layer, hasPath, isOperation, rest: path, params };
    });
  try {
    const app = (req.app ?? {}) as Handler;
    const mountDepth = app.path?.().match(/\/[^/]/g)?.length ?? 0;
    const path = wholePath.replace(new RegExp(`^(?:/+[^/]+){${mountDepth}}`), '');
    return walk(stackOf(app) ?? [], path || '/');
  } catch {
    return [];
  }
}

function stackOf(handler: Handler): Layer[] | undefined {
  const isApp = handler.settings !== undefined;
  const stack = (isApp ? (handler._router ?? handler.router) : handler)?.stack;
  // A Connect app has a stack of another kind.
  return typeof stack?.[0]?.match === 'function' ? stack : undefined;
}

function allows(methods: Record<string, boolean>, method: string): boolean {
  return methods._all || methods[method] || (method === 'head' && methods.get);
}

function isForAll(methods: Record<string, boolean>): boolean {
  return (
    Object.keys(methods).every((name) => name === '_all') ||
    Object.keys(methods).length >= METHODS.length
  );
}
