// Prints figures, and checks them against their bounds.

/**
 * Prints `values`, by name, each beside the first one's ratio to it. Gives the bounds that were missed.
 * A bound limits a `value`, or the first value's ratio to the one named by `against`, to `atMost`
 * or `atLeast`. An `aim` is shown, and fails nothing.
 */
function report({ title, unit = '', values, note, bounds = [], showRatios = true }) {
  console.log(`\n${title}`);
  const [first] = Object.values(values);
  Object.entries(values).forEach(([name, value], index) => {
    const ratio =
      showRatios && index > 0 ? `   first / this = ${ratioOf(first, value).toFixed(2)}` : '';
    console.log(`  ${name.padEnd(50)}${value.toFixed(2).padStart(10)} ${unit}${ratio}`);
  });
  if (note) console.log(`  ${note}`);
  return bounds.flatMap(({ against, ...bound }) => {
    const ratio = against && {
      what: `the ratio to ${against}`,
      value: ratioOf(first, values[against]),
    };
    const { holds, text } = check({ ...ratio, ...bound });
    console.log(`  ${holds ? 'holds' : 'FAILS'}: ${text}`);
    return holds ? [] : [`${title}: ${text}`];
  });
}

/** A cost that noise has pushed to 0 or below is no yardstick, and NaN meets no bound. */
function ratioOf(value, base) {
  return base > 0 ? value / base : NaN;
}

function check({ what, value, atMost, atLeast, aim }) {
  const meets = (bound) => (atMost === undefined ? value >= bound : value <= bound);
  const required = atMost === undefined ? `at least ${atLeast}` : `at most ${atMost}`;
  const aimed = aim === undefined ? '' : `; the aim of ${aim} is ${meets(aim) ? 'met' : 'not met'}`;
  return {
    holds: meets(atMost ?? atLeast),
    text: `${what} is ${value.toFixed(2)}, required ${required}${aimed}`,
  };
}

/** Runs one part. If it throws, that is its miss, and the other parts still run. */
async function measure(title, part) {
  try {
    return await part();
  } catch (error) {
    console.error(`\n${title} could not run:`, error.message);
    return [`${title}: could not run`];
  }
}

module.exports = { measure, report };
