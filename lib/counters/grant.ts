/** An amount that a caller may spend once, whose count is kept apart from its other grants'. */
export interface LiveGrant {
  readonly id: string;
  readonly amount: number;
  /** `Infinity` if it never expires. */
  readonly expiresMs: number;
}

/**
 * What comes before the caller's key in a grant's counter. Each character of the id outside
 * `A-Z a-z 0-9 _ . -` becomes `@` and four hex digits. Usage that no grant can take has the id `''`.
 */
export function grantPrefix(id: string): string {
  const escape = (unit: string): string => `@${unit.charCodeAt(0).toString(16).padStart(4, '0')}`;
  return `${id.replace(/[^\w.-]/g, escape)}:`;
}

/** The grant's id, and the caller's key as it is stored. */
export function parseGrantKey(counterKey: string): { grant: string; key: string } {
  const at = counterKey.indexOf(':');
  const unescape = (_: string, hex: string): string => String.fromCharCode(parseInt(hex, 16));
  return {
    grant: counterKey.slice(0, at).replace(/@([\da-f]{4})/g, unescape),
    key: counterKey.slice(at + 1),
  };
}
