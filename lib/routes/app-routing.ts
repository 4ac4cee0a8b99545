import { posix } from 'node:path';
import type { FrameworkRequest } from '../support/middleware';
import { stepsFor, type MatchedLayer } from './express-stack';
import { VALUE } from './pattern';

/** A value in a route's path: `:name`, `*name`, and Express 4's `:name(pattern)` and `*`. */
const ROUTE_VALUE = /[:*]([a-z_]\w*)(?:\([^)]*\))?|\*/gi;

/** Whether a handler in one of the app's routers is the gate that is running. */
export type IsGate = (handle: object) => boolean;

/**
 * What the app's routers show about a request. Only a route is evidence. Any other middleware may
 * be a file server, a mounted app or a wrapped router, so with no route each answer is "no".
 *
 * A `neighbour` is a path close to an entry's that only a catch-all would take.
 */
export class AppRouting {
  private readonly steps: MatchedLayer[];

  constructor(
    private readonly req: FrameworkRequest,
    private readonly path: string,
    private readonly isGate: IsGate,
  ) {
    this.steps = stepsFor(req, path);
  }

  /** Whether a route with no wildcard takes the request. */
  get hasRoute(): boolean {
    return this.route !== undefined;
  }

  /** Whether that route comes straight after the gate, so that no middleware can answer first. */
  get goesStraightToRoute(): boolean {
    const gateAt = this.steps.findIndex(({ layer }) => this.isGate(layer.handle));
    return this.hasRoute && this.steps[gateAt + 1] === this.route;
  }

  /** Whether that route has the path's last segment as text, with no value at either end. */
  get namesLastSegment(): boolean {
    const { dir, base } = posix.parse(this.path);
    const neighbours = [VALUE + base, base + VALUE].map((segment) => posix.join(dir, segment));
    return this.hasRoute && neighbours.every((it) => this.routeOf(this.steps, it) === this.route);
  }

  /** Whether `spelling` has a route, and the request meets just the same routes and mounts. */
  routesAlike(spelling: string, neighbour: string): boolean {
    const own = this.steps.filter(({ hasPath }) => hasPath);
    const others = stepsFor(this.req, spelling).filter(({ hasPath }) => hasPath);
    const isAlike = own.length === others.length && own.every((step) => meets(others, step));
    return isAlike && this.routeOf(own, neighbour) !== undefined;
  }

  /** Whether the request has a route, and `path` has another that the request does not meet. */
  routesApart(path: string, neighbour: string): boolean {
    const other = this.routeOf(stepsFor(this.req, path), neighbour);
    return this.hasRoute && other !== undefined && !meets(this.steps, other);
  }

  /**
   * If the request's route finds slashes in a value: the path with those slashes escaped, provided
   * that it reaches the same route. A route for every method or every path is not one operation.
   */
  get withValuesEscaped(): string | undefined {
    const step = this.steps.find((it) => it.isOperation);
    const routePath = step?.layer.route?.path;
    if (step === undefined || typeof routePath !== 'string') return undefined;
    let unnamed = 0;
    const filled = routePath
      .replace(/[{}]/g, '')
      .replace(ROUTE_VALUE, (_, name?: string) =>
        encodeURIComponent([step.params[name ?? unnamed++]].flat().join('/')),
      );
    const path = this.path.slice(0, -step.rest.length) + filled;
    if (!filled.includes('%2F') || path.lastIndexOf('/') <= 0) return undefined;
    return stepsFor(this.req, path).find((it) => it.isOperation)?.layer === step.layer
      ? path
      : undefined;
  }

  private get route(): MatchedLayer | undefined {
    return this.routeOf(this.steps, `${this.path}/${VALUE}/${VALUE}`);
  }

  /** The first route among `steps` that does not also take `neighbour`. */
  private routeOf(steps: MatchedLayer[], neighbour: string): MatchedLayer | undefined {
    const catchAlls = stepsFor(this.req, neighbour);
    return steps.find((step) => step.isOperation && !meets(catchAlls, step));
  }
}

function meets(steps: MatchedLayer[], { layer }: MatchedLayer): boolean {
  return steps.some((step) => step.layer === layer);
}
