import type { BodyContext } from '../../http/body/body-options';
import { refuse } from '../../http/refuse';
import { stateOf } from '../../http/state';
import { compileSchema, detailsOf, validationFailed } from '../../schemas/compile';
import { MAX_PROBLEMS } from '../../schemas/schema';
import type { Checked, Formats, Schema, Schemas, Source } from '../../schemas/schema';
import { whenDone } from '../../support/async';
import { chain, type Middleware } from '../../support/middleware';
import type { RefusalDetails, RefusalReason } from '../../support/refusal';
import { bodyStep, type Judge, type PartCheck } from './body-check';
import { READ, TEXT_PARTS, WRITE } from './parts';

/** The work of `validate`, for options that have been checked. */
export function validationStage(
  schemas: Schemas,
  formats: Formats | undefined,
  { refusalOptions, timeoutMs }: BodyContext,
): Middleware {
  const { allErrors, unknownFields } = schemas;
  const checkOptions = { formats, unknownFields, allErrors };

  function judgeOf(schema: Schema, source: Source, where: string): Judge {
    const check = compileSchema(schema, source, where, checkOptions);
    const part = source === 'form' ? 'body' : source;
    const write = WRITE[part];
    return (value, sent, state, done, fail) => {
      const conclude = ({ problem, all, value: output }: Checked): void => {
        if (problem) {
          const reason = validationFailed(part, problem);
          return done(
            allErrors && all
              ? withErrors(
                  reason,
                  all.map((it) => detailsOf(part, it)),
                )
              : reason,
          );
        }
        if (output !== undefined || value !== undefined) write(state, output as object);
        (state.input ??= {})[part] = output;
        done();
      };
      whenDone(() => check(value, sent), conclude, fail);
    };
  }

  const steps = TEXT_PARTS.flatMap((part): PartCheck[] => {
    if (schemas[part] === undefined) return [];
    const [judge, read] = [judgeOf(schemas[part], part, `schema.${part}`), READ[part]];
    return [(state, done, fail) => judge(...read(state.req), state, done, fail)];
  });
  const body = bodyStep(schemas, judgeOf, timeoutMs);
  if (body) steps.push(body);

  const stageOf =
    (step: PartCheck): Middleware =>
    (req, res, next) =>
      step(
        stateOf(req, res),
        (reason) => (reason ? refuse(req, res, next, reason, refusalOptions) : next()),
        next,
      );
  return allErrors ? stageOf(collectingErrors(steps)) : chain(...steps.map(stageOf));
}

/** One step that goes on after a 422, and lists the problems of every part in the first refusal. */
function collectingErrors(steps: readonly PartCheck[]): PartCheck {
  return (state, done, fail) => {
    const runFrom = (index: number, first?: RefusalReason): void => {
      if (index === steps.length) return done(first);
      const onDone = (reason?: RefusalReason): void => {
        if (reason === undefined) return runFrom(index + 1, first);
        if (reason.status !== 422) return done(first ?? reason);
        const errors = [
          ...(first?.details?.errors ?? []),
          ...(reason.details?.errors ?? [{ ...reason.details }]),
        ];
        runFrom(index + 1, withErrors(first ?? reason, errors.slice(0, MAX_PROBLEMS)));
      };
      steps[index](state, onDone, fail);
    };
    runFrom(0);
  };
}

function withErrors(reason: RefusalReason, errors: RefusalDetails[]): RefusalReason {
  return { ...reason, details: { ...reason.details, errors } };
}
