import { charge, chargeText } from '../types/cost.ts';
import { CelMap, isList, noOverload, typeOf, type Value } from '../types/values.ts';

type Implementation = (...args: never[]) => Value;

/**
 * Function implementations by signature: `math.abs(int)` for a function, and `string#charAt(int)` for a method, which
 * gets its receiver as the first argument. `dyn` is any type, `int|uint` is either type, and a trailing `...` allows
 * further arguments.
 */
export type Library = Readonly<Record<string, Implementation>>;

/** Returns the library with each function also under the signature that `rename` gives. */
export function withAliases(rename: (signature: string) => string, library: Library): Library {
  return { ...library, ...Object.fromEntries(Object.entries(library).map(([name, run]) => [rename(name), run])) };
}

interface Overload {
  /** The types that each parameter accepts, or `undefined` for any type. */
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

/** Holds the overloads of all library functions, and selects one for each call. */
export class Dispatcher {
  /** Overloads by function name. A method's name starts with `#`. */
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

  /** Returns the function with this name and argument count. Each call selects an overload by argument types. */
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
      // Charge for one pass over the arguments. A function that does more work charges for the rest itself.
      for (const arg of args) {
        if (typeof arg === 'string' || arg instanceof Uint8Array) chargeText(arg.length);
        else if (readsItems && isList(arg)) charge(arg.length);
      }
      return overload.run(...args);
    };
  }
}
