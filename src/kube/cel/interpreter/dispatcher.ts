import { charge, chargeText } from '../types/cost.ts';
import { CelMap, isList, noOverload, typeOf, type Value } from '../types/values.ts';

type Implementation = (...args: never[]) => Value;

/**
 * Functions by their signatures: `math.abs(int)`, or `string#charAt(int)` for a method, which gets its receiver first.
 * `dyn` is any type, `int|uint` either, and a last `...` any further arguments.
 */
export type Library = Readonly<Record<string, Implementation>>;

interface Overload {
  /** For each parameter, the types that it takes; nothing for any. */
  parameters: (string[] | undefined)[];
  variadic: boolean;
  run: (...args: Value[]) => Value;
}

const ALIASES: Record<string, string> = {
  timestamp: 'google.protobuf.Timestamp',
  duration: 'google.protobuf.Duration',
  optional: 'optional_type',
};

const signatureType = (value: Value): string => (value instanceof CelMap ? 'map' : typeOf(value));

export class Dispatcher {
  /** A method's name starts with `#`. */
  readonly #overloads = new Map<string, Overload[]>();

  constructor(libraries: readonly Library[]) {
    for (const [signature, run] of libraries.flatMap((library) => Object.entries(library))) {
      const [, receiver, name = '', list = ''] = /^(?:(.+)(?=#))?(.+)\((.*)\)$/.exec(signature) ?? [];
      const types = [receiver, ...list.split(', ')].flatMap((type) => (type && type !== '...' ? [type] : []));
      const parameters = types.map((type) =>
        type === 'dyn' ? undefined : type.split('|').map((each) => ALIASES[each] ?? each),
      );
      const overload = { parameters, variadic: list.endsWith('...'), run: run as Overload['run'] };
      this.#overloads.set(name, [...(this.#overloads.get(name) ?? []), overload]);
    }
  }

  has(name: string): boolean {
    return this.#overloads.has(name);
  }

  /** The function of this name that takes so many arguments. It picks its overload by their types. */
  find(name: string, count: number): ((args: Value[]) => Value) | undefined {
    const overloads = this.#overloads
      .get(name)
      ?.filter(({ parameters, variadic }) => (variadic ? count >= parameters.length : count === parameters.length));
    if (!overloads?.length) return undefined;
    const readsItems = !/^#?(?:size|dyn|type)$/.test(name);
    return (args) => {
      const overload = overloads.find(({ parameters }) =>
        parameters.every((types, index) => !types || types.includes(signatureType(args[index] ?? null))),
      );
      if (!overload) return noOverload(name.replace('#', ''), ...args);
      // This pays for one pass over the arguments. A function that does more charges for the rest.
      for (const arg of args) {
        if (typeof arg === 'string' || arg instanceof Uint8Array) chargeText(arg.length);
        else if (readsItems && isList(arg)) charge(arg.length);
      }
      return overload.run(...args);
    };
  }
}
