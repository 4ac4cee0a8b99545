import { isAsyncFunction, isRegExp } from 'node:util/types';
import { show } from '../support/errors';
import { assertOption, checkChoice, checkFields, isRecord } from '../support/options';
import { essenceOf, FORM_TYPE, isJsonType } from './media-types';
import { PARTS, type Formats, type Schema, type Schemas } from './schema';

export const SCHEMA_FIELDS = [
  ...PARTS,
  'optionalBody',
  'unknownFields',
  'otherTypes',
  'allErrors',
] as const;

/** Checks all but the schemas themselves, which are checked as they are compiled. */
export function checkSchemas(schemas: Schemas, where: string): void {
  checkFields(schemas, SCHEMA_FIELDS, where);
  const { unknownFields = 'refuse', otherTypes = {} } = schemas;
  for (const flag of ['optionalBody', 'allErrors'] as const) {
    const { [flag]: value = false } = schemas;
    assertOption(typeof value === 'boolean', `${where}.${flag}`, 'true or false', value);
  }
  checkChoice(unknownFields, ['refuse', 'allow'], `${where}.unknownFields`);
  assertOption(isRecord(otherTypes), `${where}.otherTypes`, 'an object by media type', otherTypes);
  for (const [type, schema] of Object.entries(otherTypes)) {
    const isType = type.split(';')[0] === essenceOf(type);
    assertOption(isType, `a name in ${where}.otherTypes`, 'a media type in lower case', type);
    const option = `${where}.otherTypes[${show(type)}]`;
    const expected = 'true or false, as it is not JSON or a URL-encoded form';
    assertOption(typeof schema === 'boolean' || isRead([type, schema]), option, expected, schema);
  }
}

export function checkFormats(formats: Formats = {}): void {
  assertOption(isRecord(formats), 'formats', 'an object of formats by name', formats);
  for (const [name, format] of Object.entries(formats)) {
    const isTest = typeof format === 'function' && !isAsyncFunction(format);
    const expected = 'a RegExp, a function that is not async, or true';
    assertOption(
      isTest || isRegExp(format) || format === true,
      `formats.${name}`,
      expected,
      format,
    );
  }
}

/** Whether the gate reads the bodies of an entry in `otherTypes`. It only measures the others. */
export function isRead([type, schema]: [string, Schema]): boolean {
  return isJsonType(essenceOf(type)) || (essenceOf(type) === FORM_TYPE && schema !== true);
}

export function readsBody({ body, otherTypes = {} }: Schemas): boolean {
  return body !== undefined || Object.entries(otherTypes).some(isRead);
}

export function takesUnreadBody({ otherTypes = {} }: Schemas): boolean {
  return Object.entries(otherTypes).some((entry) => entry[1] && !isRead(entry));
}

export function takenTypes(otherTypes: NonNullable<Schemas['otherTypes']>): string[] {
  return Object.keys(otherTypes).filter((type) => otherTypes[type] !== false);
}
