import { isRecord } from '../../support/options';
import { UNKNOWN_FIELD, within } from './ajv';
import { NOTHING, schemasOfField, schemasOfItem, type Node, type Test } from './node';
import type { Tests } from './tests';
import { spend } from './work';

/**
 * `unevaluatedProperties` and `unevaluatedItems`, for a value that has passed the node's other
 * keywords. ajv's own accept some invalid values.
 */
export function unevaluatedTests(node: Node, validators: Tests): Test[] {
  const tests: Test[] = [];
  if (node.unevaluatedProperties) {
    tests.push(fieldsTest(node, node.unevaluatedProperties, validators));
  }
  if (node.unevaluatedItems) tests.push(itemsTest(node, node.unevaluatedItems, validators));
  return tests;
}

function fieldsTest(node: Node, rest: Node, validators: Tests): Test {
  const test = validators.testOf(rest);
  return (value) => {
    if (!isRecord(value)) return undefined;
    const { nodes } = validators.shapes.of([node]).narrow(value);
    if (nodes.some((other) => other !== node && other.unevaluatedProperties)) return undefined;
    for (const name in value) {
      spend(nodes.length);
      if (nodes.some((other) => schemasOfField(other, name).length > 0)) continue;
      if (rest === NOTHING) {
        return { path: [name], rule: 'unevaluatedProperties', message: UNKNOWN_FIELD };
      }
      const problem = test(value[name]);
      if (problem) return within([name], problem);
    }
    return undefined;
  };
}

function itemsTest(node: Node, rest: Node, validators: Tests): Test {
  const test = validators.testOf(rest);
  return (value) => {
    if (!Array.isArray(value)) return undefined;
    const { nodes } = validators.shapes.of([node]).narrow(value);
    if (nodes.some((other) => other !== node && other.unevaluatedItems)) return undefined;
    const isEvaluatedBy = (other: Node, index: number): boolean =>
      schemasOfItem(other, index).length > 0 ||
      (other.contains !== undefined && !validators.testOf(other.contains)(value[index]));
    for (let index = 0; index < value.length; index++) {
      spend(nodes.length);
      if (nodes.some((other) => isEvaluatedBy(other, index))) continue;
      if (rest === NOTHING) {
        const message = `must NOT have more than ${index} items`;
        return { path: [], rule: 'unevaluatedItems', limit: index, message };
      }
      const problem = test(value[index]);
      if (problem) return within([index], problem);
    }
    return undefined;
  };
}
