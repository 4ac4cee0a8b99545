/** Text that stays text in Markdown, and within its table cell. */
export function text(value: string): string {
  return value.replace(/[\\`*_[\]<>|&#]/g, '\\$&').replace(/\s+/g, ' ');
}

export function code(value: string): string {
  const content = value.replace(/\s+/g, ' ').replaceAll('|', '\\|');
  const fence = '`'.repeat(
    1 + Math.max(0, ...(content.match(/`+/g) ?? []).map((run) => run.length)),
  );
  return fence.length === 1 ? `\`${content}\`` : `${fence} ${content} ${fence}`;
}

/** Cells are Markdown already. A column with nothing in it is left out. */
export function table(head: readonly string[], rows: readonly (readonly string[])[]): string {
  if (rows.length === 0) return '';
  const isFilled = head.map((_, column) => rows.some((row) => row[column] !== ''));
  return [head, head.map(() => '---'), ...rows]
    .map((cells) => `| ${cells.filter((_, column) => isFilled[column]).join(' | ')} |`)
    .join('\n');
}

/** Nothing, if the first block is empty. */
export function section(title: string, ...blocks: readonly string[]): string {
  return blocks[0] === '' ? '' : [`## ${title}`, ...blocks.filter(Boolean)].join('\n\n');
}
