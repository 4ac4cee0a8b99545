import type { IncomingMessage, ServerResponse } from 'node:http';
// Only this comment form reaches the .d.ts, where an app without Express's types needs it.
// eslint-disable-next-line @typescript-eslint/ban-ts-comment
/** @ts-ignore */
import type { Request, Response } from 'express';
import type { MaybePromise } from './async';

type IfInstalled<T, Otherwise> = [unknown] extends [T] ? Otherwise : T;

/** What callbacks get: Express's `Request` where its types are installed, else Node's. */
export type GateRequest = IfInstalled<Request, IncomingMessage>;
export type GateResponse = IfInstalled<Response, ServerResponse>;

/**
 * A function of the request, which may be async. Declared as a method, so that an app may
 * annotate `req` with its own narrower type.
 */
export type Callback<T> = { call(req: GateRequest): MaybePromise<T> }['call'];
