import { domainToASCII, domainToUnicode } from 'node:url';

const MAX_LENGTH = 253;
const ASCII_LABEL = /^(?!-)[a-z\d-]{1,63}(?<!-)$/i;
const RIGHT_TO_LEFT = /[\u0590-\u08ff]/;

/** What RFC 5891 and 5892 forbid in a label, and Node's own conversion lets through. */
const FORBIDDEN = [
  /^-|-$|^..--/u,
  /[^\p{L}\p{M}\p{Nd}\-\xb7\u0375\u05f3\u05f4\u06fd\u06fe\u0f0b\u3007\u30fb\p{Join_Control}]/u,
  /[\u302e-\u302f\u0640\u07fa\u3031-\u3035\u303b]/,
  /(?<!l)\xb7|\xb7(?!l)/,
  /\u0375(?!\p{sc=Greek})/u,
  /(?<!\p{sc=Hebrew})[\u05f3\u05f4]/u,
  /^(?!.*[\p{sc=Hiragana}\p{sc=Katakana}\p{sc=Han}]).*\u30fb/u,
  /^(?=.*[\u0660-\u0669]).*[\u06f0-\u06f9]/,
  /[a-z]\p{Join_Control}/u,
  /^(?=.*[\u0590-\u08ff]).*[a-z\xc0-\u024f]/,
];

export function isHostname(text: string): boolean {
  if (!hasAsciiLabels(text)) return false;
  return !/(^|\.)xn--/i.test(text) || isIdnHostname(text);
}

export function isIdnHostname(text: string): boolean {
  if (text.length > MAX_LENGTH || /[^a-z\d.\-\x80-\uffff]/i.test(text)) return false;
  if (!/[\x80-\uffff]|--/.test(text)) return hasAsciiLabels(text);
  // Without a label of letters at the end, digits would be read as an IPv4 address.
  const ascii = domainToASCII(`${text}.a`);
  if (!hasAsciiLabels(ascii.slice(0, -2))) return false;
  const unicode = domainToUnicode(ascii);
  if (domainToASCII(unicode) !== ascii) return false;
  if (RIGHT_TO_LEFT.test(unicode) && /(^|\.)\d/.test(unicode)) return false;
  return unicode.split('.').every((label) => !FORBIDDEN.some((pattern) => pattern.test(label)));
}

function hasAsciiLabels(text: string): boolean {
  return text.length <= MAX_LENGTH && text.split('.').every((label) => ASCII_LABEL.test(label));
}
