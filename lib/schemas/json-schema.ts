import { isTooDeep, TOO_DEEP } from './depth';
import { documentOf } from './json/documents';
import { formatTable, type FormatTable } from './json/formats';
import { isNested } from './json/kinds';
import { childrenOf, reach, type Node, type Test } from './json/node';
import { ownField } from './json/pointer';
import { Reader } from './json/reader';
import { References } from './json/references';
import { seal } from './json/seal';
import { findUnwantedField } from './json/unwanted-fields';
import { Validators } from './json/validators';
import { withinWork } from './json/work';
import { isFromZod, MISSING_BODY } from './schema';
import type { Check, CheckOptions, Part, Schema } from './schema';
import { assertLowerCase, textCheck } from './text/parameters';

interface Compiler {
  readonly reader: Reader;
  readonly validators: Validators;
}

const shared = new WeakMap<object, Map<FormatTable, Compiler>>();

/** Throws at once if the schema cannot be checked. Its code is written when it is first used. */
export function compileJsonSchema(source: Schema, part: Part, options: CheckOptions): Check {
  const { reader, validators } = compilerFor(source, formatTable(options.formats));
  const references = new References(source);
  const root = reader.read(references.root, references, part !== 'body');
  if (part === 'headers') assertLowerCase(root);
  let check: Check | undefined;
  return (value) =>
    (check ??=
      part === 'body'
        ? bodyCheck(root, validators, options.unknownFields !== 'allow')
        : textCheck(root, validators, part))(value);
}

function compilerFor(source: Schema, formats: FormatTable): Compiler {
  const document = documentOf.get(source as object);
  const compilers = (document && shared.get(document)) ?? new Map<FormatTable, Compiler>();
  if (document) shared.set(document, compilers);
  let compiler = compilers.get(formats);
  if (compiler === undefined) {
    const openapi = ownField(source, 'x-openapi')?.toString();
    const reader = new Reader({ formats, openapi, isFromZod: isFromZod(source) });
    compilers.set(formats, (compiler = { reader, validators: new Validators(formats) }));
  }
  return compiler;
}

function bodyCheck(root: Node, validators: Validators, refusesUnknown: boolean): Check {
  let sealed: Test | undefined;
  if (refusesUnknown) {
    const compileSealed = (): undefined => {
      sealed = validators.compile((translation) => seal(validators.shapes.of([root]), translation));
    };
    withinWork(compileSealed, undefined);
  }
  const test = sealed ?? generalTest(root, validators, refusesUnknown);
  return (value) => {
    if (value === undefined) return { problem: MISSING_BODY };
    if (!sealed && isTooDeep(value)) return { problem: TOO_DEEP };
    const problem = withinWork(test, value);
    if (problem === undefined) return { value };
    return { problem: sealed && isTooDeep(value) ? TOO_DEEP : problem };
  };
}

function generalTest(root: Node, validators: Validators, refusesUnknown: boolean): Test {
  const test = validators.testOf(root);
  if (!refusesUnknown && !reach([root], childrenOf).some((node) => node.isReadOnly)) return test;
  return (value) =>
    test(value) ??
    (isNested(value)
      ? findUnwantedField(value, validators.shapes.of([root]), refusesUnknown)
      : undefined);
}
