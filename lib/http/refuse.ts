import type { IncomingMessage, ServerResponse } from 'node:http';
import type { RefusalReason, Refusal } from '../support/refusal';
import { limitEvent } from '../limits/reports';
import { after, attempt, type MaybePromise } from '../support/async';
import type { GateResponse } from '../support/callback';
import { drainAfterAnswer } from './body/drain';
import { writeHeaders, writeRetryAfter } from './headers';
import { forCallback, type Next } from './middleware';
import { stateOf, type Checkpoint, type RequestState } from './state';
import { phrase, type Voice } from './voice';

/** How a stage turns a request away. */
export class Refuser {
  /**
   * @param checkpoint Whose refusal this is. A stage mounted alone speaks for the gate before it.
   * @param makeFree Makes the request free, and finds the usage that the headers are to show.
   */
  constructor(
    private readonly checkpoint: Checkpoint | undefined,
    private readonly makeFree: (state: RequestState) => MaybePromise<unknown>,
    private readonly voice: Voice = {},
  ) {}

  static alone(voice: Voice, checkpoint?: Checkpoint): Refuser {
    return new Refuser(checkpoint, (state) => state.refund(), voice);
  }

  /** Refuses a request at no cost to the caller. */
  refuse(grounds: RefusalReason, req: IncomingMessage, res: ServerResponse, next: Next): void {
    const state = stateOf(req, res);
    attempt(() => after(this.makeFree(state), () => this.answer(grounds, state, next)), next);
  }

  /** Refuses a request whose handler has started, and which therefore stays charged. */
  interrupt(grounds: RefusalReason, req: IncomingMessage, res: ServerResponse, next: Next): void {
    attempt(() => this.answer(grounds, stateOf(req, res), next), next);
  }

  private answer(grounds: RefusalReason, state: RequestState, next: Next): MaybePromise<unknown> {
    const { req, res } = state;
    const checkpoint = this.checkpoint ?? state.visits.at(-1)?.checkpoint;
    const voice = { ...checkpoint?.voice, ...this.voice };
    return after(phrase(grounds, req, voice), (refusal) => {
      if (checkpoint) report(refusal, checkpoint, state);
      if (res.headersSent) return;
      drainAfterAnswer(req, res);
      writeHeaders(state);
      if (grounds.retryAfterSec !== undefined) writeRetryAfter(state, grounds.retryAfterSec);
      res.statusCode = refusal.status;
      res.setHeader('Cache-Control', 'no-store');
      if (voice.onRefuse === undefined) return sendJson(refusal, res);
      return voice.onRefuse(refusal, forCallback(req), res as GateResponse, next);
    });
  }
}

function sendJson(refusal: Refusal, res: ServerResponse): void {
  const body = JSON.stringify({ ...refusal, status: undefined });
  res.setHeader('Content-Type', 'application/json; charset=utf-8');
  res.setHeader('Content-Length', Buffer.byteLength(body));
  res.end(body);
}

function report(refusal: Refusal, checkpoint: Checkpoint, state: RequestState): void {
  const { meter } = checkpoint;
  if (meter.events.listeners.refused.length === 0) return;
  const req = forCallback(state.req);
  const bill = state.visits.find((visit) => visit.checkpoint === checkpoint)?.bill;
  const cause =
    bill?.denial && 'line' in bill.denial && limitEvent(meter, bill, bill.denial.line, req);
  meter.events.emit('refused', { req, refusal, bucket: bill?.bucket, ...cause });
}
