/** Anchors from other languages' regular expressions. */
const ANCHORS: Record<string, string> = { A: '^', z: '$', Z: '$' };

/** An escape that JavaScript would read as a plain letter without the `u` flag. */
const MISREAD = /^\\(?:[^\W_\dbBcdDfknrsStuvwWx]|u\{)/;

/**
 * A schema's `pattern`, by characters and not by UTF-16 units. The `u` flag refuses much that other
 * validators take, such as `\_` and `[\w-.]`, so such a pattern is respelled, or run without it.
 */
export function compilePattern(source: string): RegExp {
  const respelled = source.replace(/\\([^])/gu, (escape, char: string) => {
    if (!/[ !"#%&',\-:;<=>@_`~]/.test(char)) return ANCHORS[char] ?? escape;
    return `\\x${char.charCodeAt(0).toString(16)}`;
  });
  try {
    return new RegExp(respelled, 'u');
  } catch (error) {
    if (respelled.match(/\\u\{|\\[^]/g)?.some((escape) => MISREAD.test(escape))) throw error;
    return new RegExp(respelled);
  }
}
