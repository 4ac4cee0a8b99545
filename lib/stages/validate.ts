import { parse as parseQuery } from 'node:querystring';
import parseUrl from 'parseurl';
import { readJson } from '../http/body/json';
import { chain, type FrameworkRequest, type Middleware, type Next } from '../http/middleware';
import { refuse } from '../http/refuse';
import { stateOf, type RequestState } from '../http/state';
import { compileSchema, validationFailed } from '../schemas/compile';
import { PARTS, type Part, type Schemas } from '../schemas/schema';
import { whenDone } from '../support/async';
import { checkFields } from '../support/options';
import {
  BODY_FIELDS,
  bodyContextOf,
  type BodyOptions,
  type BodyContext,
} from '../http/body/body-options';
import { SCHEMA_CAP } from '../http/body/cap';
import { limitBody } from './limit-body';

/** The options of `validate` that a gate also takes, and hands on. */
export type SchemaOptions = Pick<BodyOptions, 'bodyTimeoutMs'>;
export const SCHEMA_OPTION_FIELDS = ['bodyTimeoutMs'] as const;

export type ValidateOptions = BodyOptions & SchemaOptions;
const VALIDATE_FIELDS = [...BODY_FIELDS, ...SCHEMA_OPTION_FIELDS];

/**
 * Answers 422 unless the request's parts fit their schemas. A body is read as JSON, up to the
 * `maxBody` of an earlier stage, or 100 KB.
 */
export function validate(schemas: Schemas, options: ValidateOptions = {}): Middleware {
  checkFields(options, VALIDATE_FIELDS, "validate's options");
  checkFields(schemas, PARTS, 'schema');
  const context = bodyContextOf(options);
  const { refusalOptions } = context;
  const stages = PARTS.map((part) => {
    const schema = schemas[part];
    if (schema === undefined) return undefined;
    const check = compileSchema(schema, part, `schema.${part}`);
    const judge: Judge = (value, { req, res }, next) =>
      whenDone(
        () => check(value),
        ({ problem, value: output }) => {
          if (problem) {
            return refuse(req, res, next, validationFailed(part, problem), refusalOptions);
          }
          if (output !== undefined || value !== undefined) replace(req, part, output);
          next();
        },
        next,
      );
    return part === 'body' ? bodyStage(judge, context) : urlPartStage(judge, part);
  });
  return chain(...stages);
}

type Judge = (value: unknown, state: RequestState, next: Next) => void;

function bodyStage(judge: Judge, context: BodyContext): Middleware {
  const defaultCap = limitBody({
    maxBody: SCHEMA_CAP.maxBytes,
    bodyTimeoutMs: context.timeoutMs,
    ...context.refusalOptions,
  });
  return function validateBody(req, res, next) {
    const state = stateOf(req, res);
    const read: Next = (error) => {
      if (error) return next(error);
      const maxBytes = state.maxBodyBytes ?? SCHEMA_CAP.maxBytes;
      readJson(state, { maxBytes, timeoutMs: context.timeoutMs }, (reason, value) =>
        reason ? refuse(req, res, next, reason, context.refusalOptions) : judge(value, state, next),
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
