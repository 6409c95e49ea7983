// How CEL's values and errors are represented at run time.
import { LxpodError } from '../../../base/errors.ts';

/** An evaluation error. `||`, `&&`, `all` and `exists` ignore it if their other terms decide the result. */
export class CelError extends LxpodError {
  constructor(message: string) {
    // Policies raise and discard these errors routinely, and capturing a stack trace would cost more than the whole
    // expression.
    const { stackTraceLimit } = Error;
    Error.stackTraceLimit = 0;
    super('failed', message);
    Error.stackTraceLimit = stackTraceLimit;
  }
}

export function fail(message: string): never {
  throw new CelError(message);
}

/** The error for an expression that can't be compiled. `offset` is the position in its source. */
export function compileError(source: string, offset: number, cause: string): LxpodError {
  const lines = source.slice(0, offset).split('\n');
  return new LxpodError('invalid', `${lines.length}:${(lines.at(-1)?.length ?? 0) + 1}: ${cause}`);
}

/** A CEL value. An `int` is a bigint, and a `double` is a number. */
export type Value = null | boolean | bigint | number | string | Uint8Array | List | CelMap | Opaque;
export type List = readonly Value[];

/** A value whose type has no JavaScript equivalent. */
export abstract class Opaque {
  /** The type's name, as `type()` gives it. */
  abstract readonly type: string;
  /** Two values of the same type are equal if their identities are equal. */
  abstract get identity(): Value;
}

export class Uint extends Opaque {
  readonly type = 'uint';
  readonly value: bigint;

  constructor(value: bigint) {
    super();
    this.value = BigInt.asUintN(64, value) === value ? value : fail('unsigned integer overflow');
  }

  get identity(): Value {
    return this.value;
  }
}

/** A value of a type that a library defines, such as a URL. `value` is the library's own representation. */
export class Wrapped<T = unknown> extends Opaque {
  readonly type: string;
  readonly value: T;
  readonly identity: Value;

  constructor(type: string, value: T, identity: Value) {
    super();
    this.type = type;
    this.value = value;
    this.identity = identity;
  }
}

export class Optional extends Opaque {
  readonly type = 'optional_type';
  readonly value: Value | undefined;

  constructor(value: Value | undefined) {
    super();
    this.value = value;
  }

  get identity(): Value {
    return this.value === undefined ? [] : [this.value];
  }
}

export const NONE = new Optional(undefined);

export const toOptional = (value: Value | undefined): Optional => (value === undefined ? NONE : new Optional(value));

export const typeValue = (name: string): Wrapped<string> => new Wrapped('type', name, name);

export function int(value: bigint): bigint {
  return BigInt.asIntN(64, value) === value ? value : fail('integer overflow');
}

type Key = string | boolean | bigint;

/** Normalizes a map key. Equal numbers are the same key, whatever their types. */
function toMapKey(value: Value): Key | undefined {
  if (typeof value === 'string' || typeof value === 'bigint' || typeof value === 'boolean') return value;
  if (typeof value === 'number') return Number.isInteger(value) ? BigInt(value) : undefined;
  return value instanceof Uint ? value.value : undefined;
}

/** A map, or an object such as `Object{…}`. */
export class CelMap {
  readonly type: string;
  readonly #values = new Map<Key, Value>();
  #unsigned: Set<Key> | undefined;

  constructor(type = 'map') {
    this.type = type;
  }

  get size(): number {
    return this.#values.size;
  }

  get(key: Value): Value | undefined {
    const found = typeof key === 'string' ? key : toMapKey(key);
    return found === undefined ? undefined : this.#values.get(found);
  }

  /** Adds an entry while the map is being built. A value never changes once an expression can see it. */
  add(key: Value, value: Value): this {
    const found = typeof key === 'number' ? undefined : toMapKey(key);
    if (found === undefined) fail(`unsupported key type: ${typeOf(key)}`);
    if (this.#values.has(found)) fail(`repeated key: ${found}`);
    if (key instanceof Uint) (this.#unsigned ??= new Set()).add(found);
    this.#values.set(found, value);
    return this;
  }

  keys(): Value[] {
    return Array.from(this.#values.keys(), (key) => (this.#unsigned?.has(key) ? new Uint(key as bigint) : key));
  }

  entries(): [Value, Value][] {
    return this.keys().map((key) => [key, this.get(key) ?? null]);
  }
}

/** A map whose values are computed on first read, such as a policy's `variables`. */
export class LazyMap extends CelMap {
  readonly #sources: ReadonlyMap<string, () => Value>;

  constructor(sources: ReadonlyMap<string, () => Value>) {
    super();
    this.#sources = sources;
  }

  override get size(): number {
    return this.#sources.size;
  }

  override get(key: Value): Value | undefined {
    const known = super.get(key);
    if (known !== undefined || typeof key !== 'string') return known;
    const value = this.#sources.get(key)?.();
    if (value !== undefined) this.add(key, value);
    return value;
  }

  override keys(): Value[] {
    return [...this.#sources.keys()];
  }
}

/** The lists that are compared without regard to order, because their schema declares them to be sets or maps. */
export const unorderedLists = new WeakSet<List>();

export const isList = (value: Value | undefined): value is List => Array.isArray(value);

export function typeOf(value: Value): string {
  if (typeof value === 'string') return 'string';
  if (typeof value === 'bigint') return 'int';
  if (typeof value === 'boolean') return 'bool';
  if (typeof value === 'number') return 'double';
  if (value === null) return 'null_type';
  if (isList(value)) return 'list';
  return value instanceof Uint8Array ? 'bytes' : value.type;
}

export function noOverload(name: string, ...values: Value[]): never {
  return fail(`no such overload: ${name}(${values.map(typeOf).join(', ')})`);
}
