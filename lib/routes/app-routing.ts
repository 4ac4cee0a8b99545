import { stepsFor, type Step } from '../http/express-stack';
import type { FrameworkRequest } from '../http/middleware';

/** Whether a request reaches the handler that another spelling of its path reaches. */
export type Likeness = 'same' | 'likely' | 'unknown' | 'different';

/** What the app itself will make of a request's path, as far as its routers show. */
export class AppRouting {
  private readonly steps: Step[];

  constructor(
    private readonly req: FrameworkRequest,
    private readonly path: string,
  ) {
    this.steps = stepsFor(req, path);
  }

  /** False only if a route takes the request, and nothing ahead of it is known to serve files. */
  get mayServeFiles(): boolean {
    const first = this.steps.find((step) => isRoute(step) || isApp(step) || this.isStatic(step));
    return first === undefined || !isRoute(first);
  }

  compare(spelling: string): Likeness {
    const own = this.steps.filter(({ hasPath }) => hasPath);
    const others = stepsFor(this.req, spelling).filter(({ hasPath }) => hasPath);
    if (hasMore(others, own)) {
      if (hasMore(own, others)) return 'likely';
      return this.steps.some((step) => this.isStatic(step)) ? 'unknown' : 'different';
    }
    const hidesRoutes = this.steps.some(isApp);
    if (own.some(isRoute) && !hidesRoutes) return 'same';
    // Plain middleware will take it, and is trusted to overlook only what the app overlooks.
    if (this.loosen(this.path) !== this.loosen(spelling)) return 'unknown';
    return hidesRoutes ? 'likely' : 'same';
  }

  private loosen(path: string): string {
    const settings = this.req.app?.settings;
    const trimmed = settings?.['strict routing'] ? path : path.replace(/\/$/, '');
    return settings?.['case sensitive routing'] ? trimmed : trimmed.toLowerCase();
  }

  private isStatic({ layer }: Step): boolean {
    const { method } = this.req;
    return layer.handle.name === 'serveStatic' && (method === 'GET' || method === 'HEAD');
  }
}

function isRoute({ layer }: Step): boolean {
  return layer.route !== undefined;
}

/** Express hides an app that is mounted in another. */
function isApp({ layer }: Step): boolean {
  return layer.handle.name === 'mounted_app';
}

function hasMore(steps: Step[], than: Step[]): boolean {
  return steps.some(({ layer }) => !than.some((step) => step.layer === layer));
}
