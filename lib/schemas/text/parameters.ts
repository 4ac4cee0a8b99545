import { show } from '../../support/errors';
import { branchesOf, namesIn, reach, type Node, type Test } from '../json/node';
import type { Validators } from '../json/validators';
import { withinWork } from '../json/work';
import type { Check, Part } from '../schema';
import { Conversion, type Fields } from './convert';
import { QueryNames } from './query-names';
import { Slot } from './slot';

/** The check of a part that arrives as text. What it gives is the very value that was checked. */
export function textCheck(root: Node, validators: Validators, part: Part): Check {
  const test = validators.testOf(root);
  const slot = new Slot([root]);
  const names = part === 'query' ? new QueryNames(slot) : undefined;

  return (given) => {
    let value: Fields = {};
    const convertAndTest: Test = (texts) => {
      const conversion = new Conversion(validators, part === 'headers', true);
      value = conversion.parameters(texts as Fields, slot);
      const problem = test(value);
      if (problem === undefined || !conversion.wasAmbiguous) return problem;
      // Another field may have chosen a branch in which this one is no text.
      value = new Conversion(validators, part === 'headers', false).parameters(
        texts as Fields,
        slot,
      );
      return test(value) && problem;
    };
    const problem = withinWork(convertAndTest, names?.arrange(given as Fields) ?? given);
    return problem ? { problem } : { value: names?.restore(value, given as Fields) ?? value };
  };
}

/** Node gives headers by lower-case name, so any other name would check nothing. */
export function assertLowerCase(root: Node): void {
  const names = reach([root], branchesOf).flatMap(namesIn);
  const name = names.find((header) => header !== header.toLowerCase());
  if (name) throw new Error(`write the header ${show(name)} in lower case`);
}
