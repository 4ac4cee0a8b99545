// The libraries that the one-line use does not need. Each is loaded when it is first used.
/* eslint-disable @typescript-eslint/no-require-imports */

function lazy<T>(load: () => T): () => T {
  let library: T | undefined;
  return () => (library ??= load());
}

export const contentType = lazy<typeof import('content-type')>(() => require('content-type'));
export const iconv = lazy<typeof import('iconv-lite')>(() => require('iconv-lite'));
export const pathSyntax = lazy<typeof import('path-to-regexp')>(() => require('path-to-regexp'));
