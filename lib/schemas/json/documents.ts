/**
 * The OpenAPI document that each of its routes' schemas came from. Routes of one document share the
 * work of reading and compiling its definitions. A copy of such a schema works alike, but alone.
 */
export const documentOf = new WeakMap<object, object>();
