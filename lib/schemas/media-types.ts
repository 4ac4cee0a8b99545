export const FORM_TYPE = 'application/x-www-form-urlencoded';

/** @param type In lower case, with no parameters. */
export function isJsonType(type: string): boolean {
  return type === 'application/json' || /^[^\s,/]+\/(x-|[^\s,/]*\+)?json$/.test(type);
}

/** `Application/JSON; charset=utf-8` as `application/json`. */
export function essenceOf(contentType: string): string {
  if (contentType === 'application/json') return contentType;
  return contentType.split(';', 1)[0].trim().toLowerCase();
}
