import type { ServerOptions } from 'node:http';

/**
 * For `http.createServer(serverOptions, app)`. Node's own 16 KB covers the URL and all headers
 * together, and it answers an empty 431 before any middleware runs. This leaves room for a URL of
 * the full `maxUrl`, and for a JSON 414 to a longer one.
 */
export const serverOptions: Readonly<Pick<ServerOptions, 'maxHeaderSize'>> = Object.freeze({
  maxHeaderSize: 64 * 1024,
});
