import { isAsyncFunction, isRegExp } from 'node:util/types';
import { show } from '../support/errors';
import { assertOption, checkChoice, checkFields, isRecord } from '../support/options';
import { essenceOf, isJsonType } from './media-types';
import { PARTS, type Formats, type Schemas } from './schema';

export const SCHEMA_FIELDS = [...PARTS, 'optionalBody', 'unknownFields', 'otherTypes'] as const;

/** Checks all but the schemas themselves, which are checked as they are compiled. */
export function checkSchemas(schemas: Schemas, where: string): void {
  checkFields(schemas, SCHEMA_FIELDS, where);
  const { optionalBody = false, unknownFields = 'refuse', otherTypes = {} } = schemas;
  const isFlag = typeof optionalBody === 'boolean';
  assertOption(isFlag, `${where}.optionalBody`, 'true or false', optionalBody);
  checkChoice(unknownFields, ['refuse', 'allow'], `${where}.unknownFields`);
  assertOption(isRecord(otherTypes), `${where}.otherTypes`, 'an object by media type', otherTypes);
  for (const [type, schema] of Object.entries(otherTypes)) {
    const isType = type === essenceOf(type);
    assertOption(isType, `a name in ${where}.otherTypes`, 'in lower case, with no ";"', type);
    const option = `${where}.otherTypes[${show(type)}]`;
    assertOption(schema === true || isJsonType(type), option, 'true, as it is not JSON', schema);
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

/** Whether some bodies are measured and not read. */
export function takesOtherThanJson({ otherTypes = {} }: Schemas): boolean {
  return !Object.keys(otherTypes).every(isJsonType);
}
