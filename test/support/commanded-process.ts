import { fork } from 'node:child_process';

/**
 * Forks a program that answers `{ id, command, argument }` with `{ id, result }`. If it crashes, what
 * it was asked fails at once.
 */
export function startCommanded(program, args = []) {
  const child = fork(program, args, { execArgv: [] });
  const waiting = [];
  child.on('message', ({ id, result }: any) => waiting[id].resolve(result));
  child.on('exit', (code) => {
    if (code) waiting.forEach(({ reject }) => reject(new Error(`${program} exited with ${code}`)));
  });
  const ask = (command, argument?) =>
    new Promise<any>((resolve, reject) =>
      child.send({ id: waiting.push({ resolve, reject }) - 1, command, argument }),
    );
  return { child, ask, port: 0 };
}
