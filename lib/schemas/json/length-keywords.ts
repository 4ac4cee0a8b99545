import { _, str, type Ajv2020 } from 'ajv/dist/2020';

function characters(text: string): number {
  let count = 0;
  for (let i = 0; i < text.length; i += (text.codePointAt(i) as number) > 0xffff ? 2 : 1) count++;
  return count;
}

/**
 * ajv counts every character of every string that has a length limit. A character is one or two
 * UTF-16 units, so `length` alone settles nearly all of them.
 */
export function quickenLengthKeywords(ajv: Ajv2020): void {
  for (const keyword of ['maxLength', 'minLength']) {
    const isMax = keyword === 'maxLength';
    ajv.removeKeyword(keyword).addKeyword({
      keyword,
      type: 'string',
      schemaType: 'number',
      before: 'pattern', // So that a length limit still guards a slow pattern.
      error: {
        message: ({ schema }) => str`must have at ${isMax ? 'most' : 'least'} ${schema} characters`,
        params: ({ schema }) => _`{limit: ${schema}}`,
      },
      code(context) {
        const { data, gen } = context;
        const limit: number = context.schema;
        const count = _`${gen.scopeValue('func', { ref: characters })}(${data})`;
        context.fail(
          isMax
            ? _`${data}.length > ${limit} && ${count} > ${limit}`
            : _`${data}.length < ${2 * limit} && ${count} < ${limit}`,
        );
      },
    });
  }
}
