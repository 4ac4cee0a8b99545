import { byMediaType } from '../../http/body/by-media-type';
import { SCHEMA_CAP } from '../../http/body/cap';
import { declaredBytes, mediaTypeOf, wasRead } from '../../http/body/facts';
import { formFormat, JSON_FORMAT } from '../../http/body/formats';
import { readBody } from '../../http/body/read-body';
import { STALLED, unsupportedMedia } from '../../http/body/reasons';
import { receiveBody } from '../../http/body/receive';
import type { RequestState } from '../../http/state';
import { validationFailed } from '../../schemas/compile';
import { essenceOf, FORM_TYPE, isJsonType } from '../../schemas/media-types';
import { isStandard, MISSING_BODY } from '../../schemas/schema';
import type { Schema, Schemas, Source } from '../../schemas/schema';
import { isRead, takenTypes } from '../../schemas/schema-settings';
import { show } from '../../support/errors';
import type { Next } from '../../support/middleware';
import type { RefusalReason } from '../../support/refusal';

/** Checks one part of a request. It calls `done`, with a refusal if there is one; or else `fail`. */
export type PartCheck = (state: RequestState, done: Done, fail: Next) => void;
export type Done = (reason?: RefusalReason) => void;

/** The same, for a value that has been read. */
export type Judge = (
  value: unknown,
  sent: string | Buffer | undefined,
  ...step: Parameters<PartCheck>
) => void;

const MISSING = validationFailed('body', MISSING_BODY);

/** Reads and checks a body by its media type. Nothing if `schemas` says nothing of bodies. */
export function bodyStep(
  { body, otherTypes = {}, optionalBody }: Schemas,
  judgeOf: (schema: Schema, source: Source, where: string) => Judge,
  timeoutMs: number,
): PartCheck | undefined {
  const others = Object.entries(otherTypes);
  const types = [...(body === undefined ? [] : ['application/json']), ...takenTypes(otherTypes)];
  if (types.length === 0) return undefined;
  const unsupported = unsupportedMedia(`Send the body as Content-Type: ${types.join(' or ')}.`);

  const read = (schema: Schema, source: Source, where: string): PartCheck => {
    const judge = judgeOf(schema, source, where);
    const isForm = source === 'form';
    const format = isForm ? formFormat(isStandard(schema)) : JSON_FORMAT;
    // An empty text is a form with no fields.
    const emptyValue = isForm && !optionalBody ? {} : undefined;
    return (state, done, fail) => {
      const maxBytes = state.maxBodyBytes ?? SCHEMA_CAP.maxBytes;
      const wrongType = isForm || isJsonType(mediaTypeOf(state.req)) ? undefined : unsupported;
      const check = (reason?: RefusalReason, value: unknown = emptyValue): void => {
        if (reason) done(reason);
        else if (value === undefined && optionalBody) done();
        else {
          judge(value, isForm ? Reflect.get(state.req, 'rawBody') : undefined, state, done, fail);
        }
      };
      readBody(state, { maxBytes, timeoutMs, format, wrongType }, check, fail);
    };
  };
  /** For a body that is not read. If its length is unknown, its first bytes show that it is there. */
  const ifPresent =
    (result?: RefusalReason, ifAbsent = optionalBody ? undefined : MISSING): PartCheck =>
    (state, done) => {
      const declared = declaredBytes(state.req);
      if (declared === 0) return done(ifAbsent);
      if (declared !== undefined || result === ifAbsent || wasRead(state.req)) return done(result);
      receiveBody(state, { maxBytes: 0, timeoutMs }, (sent) =>
        done(sent === STALLED ? STALLED : Buffer.isBuffer(sent) ? ifAbsent : result),
      );
    };

  const otherwise = body === undefined ? ifPresent(unsupported) : read(body, 'body', 'schema.body');
  if (others.length === 0) return otherwise;
  const steps = others.map(([type, schema]): [string, PartCheck] => {
    const source = essenceOf(type) === FORM_TYPE ? 'form' : 'body';
    const where = `schema.otherTypes[${show(type)}]`;
    if (isRead([type, schema])) return [type, read(schema, source, where)];
    return [type, ifPresent(schema ? undefined : unsupported)];
  });
  const checksJson = types.some((type) => isJsonType(essenceOf(type)));
  const stepFor = byMediaType(steps, checksJson);
  return (state, done, fail) => (stepFor(state.req) ?? otherwise)(state, done, fail);
}
