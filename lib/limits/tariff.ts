import { after, attempt, type MaybePromise } from '../support/async';
import type { GateRequest } from '../support/callback';
import { Bill, Line } from './bill';
import { costQuestions, type Cost } from './cost';
import type { Limit, LimitContext } from './limit';
import { askAll, limitQuestions, planQuestion, type Question } from './questions';

/** How to draw up the bill of a request in one bucket, at one cost. Worked out once, at set-up. */
export class Tariff {
  private readonly planQuestions: readonly Question[];
  private readonly questionsByLine: readonly (readonly Question[])[];
  private readonly costQuestions: readonly Question[];
  private readonly questions: readonly Question[];

  constructor(
    readonly bucket: string,
    private readonly limits: readonly Limit[],
    gate: LimitContext,
    cost?: Cost,
  ) {
    const needsPlan = limits.some((limit) => limit.needsPlan);
    this.planQuestions = gate.plans && needsPlan ? [planQuestion(gate.plans)] : [];
    this.questionsByLine = limits.map((limit, index) => limitQuestions(limit, index, gate));
    this.costQuestions = costQuestions(cost, limits);
    this.questions = [...this.planQuestions, ...this.questionsByLine.flat(), ...this.costQuestions];
  }

  blank(planRank: number | undefined): Bill {
    return new Bill(this.bucket, this.limits.map(blankLine), planRank);
  }

  /** Fills in who is asking, what they are allowed, and what the request costs. */
  fill(bill: Bill, req: GateRequest): MaybePromise<void> {
    return askAll(this.questions, req, bill);
  }

  /** A bill for the same caller at this tariff's cost. */
  reprice(earlier: Bill, req: GateRequest): MaybePromise<Bill> {
    const lines = earlier.lines.map((line) => line.again());
    const bill = new Bill(this.bucket, lines, earlier.planRank);
    return after(askAll(this.costQuestions, req, bill), () => bill);
  }

  /**
   * Fills in a bill that is only to be read, dropping the lines that cannot be worked out for this
   * request. Gives the errors that they met.
   */
  survey(bill: Bill, req: GateRequest): MaybePromise<Error[]> {
    const errors: Error[] = [];
    const lines: Line[] = [];
    const succeeds = (questions: readonly Question[]): MaybePromise<boolean> =>
      attempt(
        () => after(askAll(questions, req, bill), () => true),
        (error) => {
          errors.push(error);
          return false;
        },
      );
    const surveyFrom = (index: number, hasPlan: boolean): MaybePromise<Error[]> => {
      const line = bill.lines.at(index);
      if (line === undefined) {
        bill.lines = lines;
        return errors;
      }
      const canAsk = hasPlan || !line.rule.needsPlan;
      return after(canAsk && succeeds(this.questionsByLine[index]), (isKnown) => {
        if (isKnown) lines.push(line);
        return surveyFrom(index + 1, hasPlan);
      });
    };
    return after(succeeds(this.planQuestions), (hasPlan) => surveyFrom(0, hasPlan));
  }
}

function blankLine(limit: Limit): Line {
  const line = new Line(limit);
  const { limit: allowance, burst } = limit.options;
  if (typeof allowance === 'number') line.allowance = allowance;
  if (typeof burst === 'number') line.burst = burst;
  return line;
}
