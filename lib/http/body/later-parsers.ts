import parseUrl from 'parseurl';
import { appStackOf, stackOf, stepsFor, type ExpressRequest, type Layer } from '../express-stack';
import type { FrameworkRequest } from '../middleware';
import { isBytes, streamStateOf } from './facts';

/** The names of what `express.raw()` and `express.text()` give. */
const BYTE_PARSERS = ['rawParser', 'textParser'];
const JSON_PARSER = 'jsonParser';

/**
 * Keeps a later `express.json()` from replacing the value that was checked. The stream can still be
 * piped. All of Express's parsers heed the same signs, so a request that is bound for
 * `express.raw()` or `express.text()` gets none.
 */
export function markParsed(req: FrameworkRequest): void {
  if (isBoundForByteParser(req)) return void req.once('end', () => acceptBytesOnly(req));
  Reflect.set(req, '_body', true); // For Express 4.
  streamStateOf(req).readable = false; // For Express 5.
}

function isBoundForByteParser(req: ExpressRequest): boolean {
  const appStack = appStackOf(req);
  if (appStack === undefined || !parserLayers(appStack).hasByteParser) return false;
  const path = parseUrl(req)?.pathname ?? '/';
  const steps = stepsFor(req, (req.baseUrl ?? '') + path, (inner) => parserLayers(inner).layers);
  const first = steps.at(0);
  if (first === undefined) return false;
  // Side by side with `express.json()`, the other parser is there for other types.
  const beside = first.layer.route
    ? [first]
    : steps.filter(({ stack, hasPath }) => stack === first.stack && hasPath === first.hasPath);
  return !beside.some(({ layer }) => namesIn(layer).includes(JSON_PARSER));
}

/** The parser may yet pass the request over for its type, and leave it to `express.json()`. */
function acceptBytesOnly(req: FrameworkRequest): void {
  const checked = req.body;
  const property = { enumerable: true, configurable: true };
  const set = (parsed: unknown): void => {
    const value = isBytes(parsed) ? parsed : checked;
    Object.defineProperty(req, 'body', { ...property, value, writable: true });
  };
  Object.defineProperty(req, 'body', { ...property, get: () => checked, set });
}

interface ParserLayers {
  /** The length of the stack when these were picked from it. */
  readonly total: number;
  readonly layers: Layer[];
  hasByteParser: boolean;
}

const picked = new WeakMap<Layer[], ParserLayers>();

/** The few layers of a stack that lead to a parser, so that a request need not match them all. */
function parserLayers(stack: Layer[]): ParserLayers {
  let found = picked.get(stack);
  if (found?.total === stack.length) return found;
  picked.set(stack, (found = { total: stack.length, layers: [], hasByteParser: false }));
  for (const layer of stack) {
    const inner = stackOf(layer.handle);
    const within = inner && parserLayers(inner);
    const names = namesIn(layer);
    const isByteParser = within?.hasByteParser ?? names.some((name) => BYTE_PARSERS.includes(name));
    if (isByteParser || within?.layers.length || names.includes(JSON_PARSER)) {
      found.layers.push(layer);
    }
    found.hasByteParser ||= isByteParser;
  }
  return found;
}

function namesIn(layer: Layer): string[] {
  return (layer.route?.stack ?? [layer]).map(({ handle }) => handle.name);
}
