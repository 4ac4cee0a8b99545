import { isIPv6 } from 'node:net';
import { domainToASCII } from 'node:url';
import type { Format, FormatDefinition } from 'ajv';
import { fullFormats } from 'ajv-formats/dist/formats';
import type { Formats } from '../schema';
import { isHostname, isIdnHostname } from './hostnames';
import { compilePattern } from './patterns';
import { spend } from './work';

export type FormatTable = ReadonlyMap<string, Format>;
type TextTest = (text: string) => boolean;

// ajv-formats' patterns for these repeat groups, which backtrack or overflow the stack on a long
// text. Here only single characters repeat, or the length is bounded first.

const MAX_EMAIL = 320;
const MAX_REGEX = 4096;
const STEPS_TO_THROW = 200;
const BAD_ESCAPE = /%(?![\da-f]{2})/i;
const URI_PARTS = /^(?:([^:/?#]*):)?(?:\/\/([^/?#]*))?([^#]*)(?:#([^]*))?$/;
const AUTHORITY = /^(?:[^@[\]]*@)?(?:\[([^\]]*)\]|[^:@[\]]*)(?::\d*)?$/;
const NOT_IN_URI = /[^\w\-.~:/?#[\]@!$&'()*+,;=%]/;
const NOT_IN_IRI = /[^\w\-.~:/?#[\]@!$&'()*+,;=%\xa0-\ufdcf\ufdf0-\uffef]/;
const PRIVATE_IPV4 = /^(0|10|127|169\.254|192\.168|172\.(1[6-9]|2\d|3[01])|22[4-9]|2[3-5]\d)\./;
const TEMPLATE_VARIABLE = /^(?!\.)[\w%.]+(?<!\.)(?::[1-9]\d{0,3}|\*)?$/;

const ajvTest = (name: keyof typeof fullFormats): TextTest => {
  const pattern = fullFormats[name] as RegExp;
  return (text) => pattern.test(text);
};
const isAsciiEmail = ajvTest('email');
const isIpv4 = ajvTest('ipv4');

function uriTest(forbidden: RegExp, needsScheme: boolean): TextTest {
  return (text) => {
    if (forbidden.test(text) || BAD_ESCAPE.test(text)) return false;
    const [, scheme, authority = '', path, fragment = ''] = URI_PARTS.exec(text) as string[];
    if (scheme === undefined ? needsScheme : !/^[a-z][a-z\d+.-]*$/i.test(scheme)) return false;
    const [isAuthority, literal] = AUTHORITY.exec(authority) ?? [];
    if (isAuthority === undefined || /[[\]]/.test(path) || /[[\]#]/.test(fragment)) return false;
    if (literal === undefined) return true;
    return !literal.includes('%') && (isIPv6(literal) || /^v[\da-f]+\.[^@]+$/i.test(literal));
  };
}

/** A web address on the public internet. */
function isUrl(text: string): boolean {
  const authority = /^(?:https?|ftp):\/\/([^/?#\\]+)(?:$|[/?#])/i.exec(text)?.[1];
  if (authority === undefined || /\s/.test(text)) return false;
  const host = authority.slice(authority.lastIndexOf('@') + 1).replace(/:\d{2,5}$/, '');
  if (isIpv4(host)) return !PRIVATE_IPV4.test(host);
  return isIdnHostname(host) && /\.(?:[a-z]{2,}|xn--[a-z\d-]+)$/.test(domainToASCII(host));
}

function isIdnEmail(text: string): boolean {
  const at = text.lastIndexOf('@');
  if (text.length > MAX_EMAIL || at === -1 || !isIdnHostname(text.slice(at + 1))) return false;
  const local = text.slice(0, at).replace(/[\xa0-\uffff]/g, 'a');
  return isAsciiEmail(`${local}@${domainToASCII(text.slice(at + 1))}`);
}

function isUriTemplate(text: string): boolean {
  const isExpression = (part: string): boolean =>
    !part.includes('..') &&
    part
      .replace(/^[+#./;?&=,!@|]/, '')
      .split(',')
      .every((variable) => TEMPLATE_VARIABLE.test(variable));
  const isLiteral = (part: string): boolean => !/[^!-~\xa0-\uffff]|["<>\\^`{|}]/.test(part);
  const parts = text.split(/\{([^{}]*)\}/);
  return (
    !BAD_ESCAPE.test(text) && parts.every((part, i) => (i % 2 ? isExpression : isLiteral)(part))
  );
}

function isPointer(text: string): boolean {
  return (text === '' || text.startsWith('/')) && !/~(?![01])/.test(text);
}

/** ajv-formats takes an hour of 24, and an offset with no minutes, which `Date` cannot read. */
function timeFormat(name: 'time' | 'date-time'): FormatDefinition<string> {
  const format = fullFormats[name] as FormatDefinition<string>;
  const isTime = format.validate as TextTest;
  const start = name === 'time' ? 0 : 'yyyy-mm-ddT'.length;
  const validate: TextTest = (text) =>
    text.slice(start, start + 2) < '24' && !/^[+-]\d\d$/.test(text.slice(-3)) && isTime(text);
  return { ...format, validate };
}

function isRegex(text: string): boolean {
  if (text.length > MAX_REGEX) return false;
  try {
    // Each \p{...} takes the engine long to build, so a plain class stands in for it.
    return Boolean(compilePattern(text.replace(/\\p\{[\w=]+\}/gi, '\\w')));
  } catch {
    spend(STEPS_TO_THROW);
    return false;
  }
}

const isUriReference = uriTest(NOT_IN_URI, false);

const BUILT_IN: FormatTable = new Map(
  Object.entries({
    ...fullFormats,
    time: timeFormat('time'),
    'date-time': timeFormat('date-time'),
    regex: isRegex,
    uuid: /^[\da-f]{8}-(?:[\da-f]{4}-){3}[\da-f]{12}$/i,
    uri: uriTest(NOT_IN_URI, true),
    'uri-reference': isUriReference,
    iri: uriTest(NOT_IN_IRI, true),
    'iri-reference': uriTest(NOT_IN_IRI, false),
    'uri-template': isUriTemplate,
    url: isUrl,
    hostname: isHostname,
    'idn-hostname': isIdnHostname,
    email: (text) => text.length <= MAX_EMAIL && isAsciiEmail(text),
    'idn-email': isIdnEmail,
    byte: (text) => text.length % 4 === 0 && /^[A-Za-z\d+/]*={0,2}$/.test(text),
    'json-pointer': isPointer,
    'json-pointer-uri-fragment': (text) =>
      text.startsWith('#') && isUriReference(text) && isPointer(text.slice(1)),
    'relative-json-pointer': (text) => {
      const rest = text.replace(/^(?:0|[1-9]\d*)/, '');
      return rest.length < text.length && (rest === '#' || isPointer(rest));
    },
  } satisfies Record<string, Format>),
);

const tables = new WeakMap<Formats, FormatTable>();

/** The built-in formats, with the app's own over them. */
export function formatTable(formats?: Formats): FormatTable {
  if (formats === undefined) return BUILT_IN;
  let table = tables.get(formats);
  if (table === undefined) {
    const own = Object.entries(formats).map(([name, format]): [string, Format] => [
      name,
      // Unlike `test`, `search` keeps no place between calls under the flags g and y.
      typeof format === 'object' ? (text: string) => text.search(format) !== -1 : format,
    ]);
    tables.set(formats, (table = new Map([...BUILT_IN, ...own])));
  }
  return table;
}
