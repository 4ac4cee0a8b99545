import { parse as parseQuery } from 'node:querystring';
import parseUrl from 'parseurl';
import { readJson } from '../http/body/json';
import { chain, type FrameworkRequest, type Middleware, type Next } from '../http/middleware';
import { stateOf, type RequestState } from '../http/state';
import { compileSchema, validationFailed } from '../schemas/compile';
import { PARTS, type Part, type Schemas } from '../schemas/schema';
import { after, attempt } from '../support/async';
import { checkFields } from '../support/options';
import { BODY_FIELDS, bodyContextAlone, type BodyOptions, type BodyContext } from './body-options';
import { SCHEMA_CAP } from './cap';
import { sizeStage } from './limit-body';

/**
 * Answers 422 unless the request's parts fit their schemas. A body is read as JSON, up to the
 * `maxBody` of an earlier stage, or 100 KB.
 */
export function validate(schema: Schemas, options: BodyOptions = {}): Middleware {
  checkFields(options, BODY_FIELDS, "validate's options");
  return schemaStage(schema, bodyContextAlone(options), 'schema');
}

export function schemaStage(schemas: Schemas, context: BodyContext, where: string): Middleware {
  checkFields(schemas, PARTS, where);
  const stages = PARTS.map((part) => {
    const schema = schemas[part];
    if (schema === undefined) return undefined;
    const check = compileSchema(schema, part, `${where}.${part}`);
    const judge: Judge = (value, { req, res }, next) =>
      attempt(
        () =>
          after(check(value), ({ problem, value: output }) => {
            if (problem) {
              return context.refuser.refuse(validationFailed(part, problem), req, res, next);
            }
            if (output !== undefined || value !== undefined) replace(req, part, output);
            next();
          }),
        next,
      );
    return part === 'body' ? bodyStage(judge, context) : urlPartStage(judge, part);
  });
  return chain(...stages);
}

type Judge = (value: unknown, state: RequestState, next: Next) => void;

function bodyStage(judge: Judge, context: BodyContext): Middleware {
  const defaultCap = sizeStage(SCHEMA_CAP, context);
  return function validateBody(req, res, next) {
    const state = stateOf(req, res);
    const read: Next = (error) => {
      if (error) return next(error);
      const maxBytes = state.maxBodyBytes ?? SCHEMA_CAP.maxBytes;
      readJson(state, { maxBytes, timeoutMs: context.timeoutMs }, (grounds, value) =>
        grounds ? context.refuser.refuse(grounds, req, res, next) : judge(value, state, next),
      );
    };
    if (state.maxBodyBytes === undefined) defaultCap(req, res, read);
    else read();
  };
}

function urlPartStage(judge: Judge, part: 'query' | 'params'): Middleware {
  return function validateUrlPart(req: FrameworkRequest, res, next) {
    const state = stateOf(req, res);
    if (part === 'params') judge({ ...req.params }, state, next);
    else judge({ ...(req.query ?? parseQuery(String(parseUrl(req)?.query ?? ''))) }, state, next);
  };
}

/** Express 5's `req.query` is a getter, so it cannot simply be assigned. */
function replace(req: FrameworkRequest, part: Part, value: unknown): void {
  if (part === 'query') {
    Object.defineProperty(req, part, {
      value,
      writable: true,
      enumerable: true,
      configurable: true,
    });
  } else {
    req[part] = value as object;
  }
}
