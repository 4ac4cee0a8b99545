import { callSafely } from './errors';
import { NONE } from './lists';
import { assertOption, checkChoice } from './options';

type Listener<Event> = (event: Event) => unknown;
type Listeners<Events> = { [Name in keyof Events]: readonly Listener<Events[Name]>[] };

/** Unlike Node's emitter, this keeps a listener's failure away from the request. */
export class Emitter<Events> {
  /** Open to reading, so that a payload is built only when someone listens. */
  readonly listeners: Listeners<Events>;

  constructor(private readonly names: readonly (keyof Events & string)[]) {
    const entries = names.map((name): [string, unknown] => [name, NONE]);
    this.listeners = Object.fromEntries(entries) as Listeners<Events>;
  }

  on<Name extends keyof Events>(name: Name, listener: Listener<Events[Name]>): void {
    checkChoice(name, this.names, 'an event');
    assertOption(typeof listener === 'function', 'a listener', 'a function', listener);
    this.listeners[name] = [...this.listeners[name], listener];
  }

  off<Name extends keyof Events>(name: Name, listener: Listener<Events[Name]>): void {
    checkChoice(name, this.names, 'an event');
    this.listeners[name] = this.listeners[name].filter((other) => other !== listener);
  }

  /** False if nobody listens. */
  emit<Name extends keyof Events>(name: Name, event: Events[Name]): boolean {
    const listeners = this.listeners[name];
    for (const listener of listeners) {
      callSafely(`a listener for '${String(name)}'`, listener, event);
    }
    return listeners.length > 0;
  }
}
