/** @param type In lower case, with no parameters. */
export function isJsonType(type: string): boolean {
  return type === 'application/json' || type.endsWith('+json');
}

/** `Application/JSON; charset=utf-8` as `application/json`. */
export function essenceOf(contentType: string): string {
  return contentType.split(';', 1)[0].trim().toLowerCase();
}
