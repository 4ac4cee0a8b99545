/** What JavaScript would misread without the `u` flag: an unknown escape, or a POSIX class. */
const MISREAD = /^(?:\\[^\W_\dbBcdDfknrsStuvwWx]|\\u\{|\[:)/;

/**
 * A schema's `pattern`, by characters and not by UTF-16 units. The `u` flag refuses much that other
 * validators take, such as `\_` and `[\w-.]`, so such a pattern is respelled, or run without it.
 */
export function compilePattern(source: string): RegExp {
  const respelled = source.replace(/\\([^])/gu, (escape, char: string, at: number) => {
    // Other languages' anchors.
    if (char === 'A' && at === 0) return '^';
    if (/z/i.test(char) && at === source.length - 2) return '$';
    if (!/[ !"#%&',\-:;<=>@_`~]/.test(char)) return escape;
    return `\\x${char.charCodeAt(0).toString(16)}`;
  });
  try {
    return new RegExp(respelled, 'u');
  } catch (error) {
    const parts = respelled.match(/\\u\{|\\[^]|\[:[a-z]+:\]/g) ?? [];
    if (parts.some((part) => MISREAD.test(part))) throw error;
    return new RegExp(respelled);
  }
}
