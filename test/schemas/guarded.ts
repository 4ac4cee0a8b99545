import express from 'express';
import { quotagate } from 'quotagate';
import { serve } from '../support/http';

export const object = (properties, more = {}) => ({ type: 'object', properties, ...more });
export const list = (items, more = {}) => ({ type: 'array', items, ...more });
export const orNull = (schema) => ({ anyOf: [schema, { type: 'null' }] });
export const string = { type: 'string' };
export const integer = { type: 'integer' };
export const times = (count, make) => Array.from({ length: count }, (_, index) => make(index));

export const gateWith = (schema, more = {}) =>
  quotagate({ limit: 1e6, per: 'day', schema, ...more });

/** 'ok', or a 422's field and rule, or any other status. */
export function outcome({ status, body }) {
  if (status === 200) return 'ok';
  return status === 422 ? `${body.details.field} ${body.details.rule}`.trim() : status;
}

/** Serves a body schema. The function that it gives posts a value, and gives the outcome. */
export async function bodyGuard(body, settings = {}, options = {}) {
  const api = await serve(express, gateWith({ body, ...settings }, options));
  const postText = async (text) => outcome(await api.post('/').type('json').send(text));
  return Object.assign((value) => postText(JSON.stringify(value)), { postText });
}
