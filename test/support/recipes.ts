import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import ts from 'typescript';

/**
 * Runs the first TypeScript block under a heading of the docs, with `scope` as its globals. Gives
 * the value of the expression `result`, which may use the block's own names.
 */
export function runRecipe(page, heading, scope = {}, result = 'undefined') {
  const text = readFileSync(join(__dirname, '../../docs', page), 'utf8');
  const [, source] = /^```ts\n([^]*?)^```$/m.exec(text.split(`# ${heading}\n`)[1]);
  const compilerOptions = { module: ts.ModuleKind.CommonJS, target: ts.ScriptTarget.ES2022 };
  const { outputText } = ts.transpileModule(source, { compilerOptions });
  const body = `return (async () => { ${outputText}; return ${result}; })()`;
  return new Function('require', 'exports', ...Object.keys(scope), body)(
    require,
    {},
    ...Object.values(scope),
  );
}
