// Field paths and field errors. The upstream counterpart is apimachinery's util/validation/field.
import { formatValue, getOwn, type JsonNumber } from '../../base/json.ts';
import { MAX_ERRORS } from './limits.ts';
import { didYouMean } from './suggest.ts';

/** A key of a map, or an index of a list. */
export type PathSegment = string | number;

/**
 * The API server reports most of these in a 422 response, as the cause `FieldValue` + type. `Unknown` and `Malformed`
 * mean that the object can't be decoded, which is a 400.
 */
export type FieldErrorType =
  | 'Required'
  | 'Invalid'
  | 'TypeInvalid'
  | 'NotSupported'
  | 'NotFound'
  | 'Duplicate'
  | 'Forbidden'
  | 'TooLong'
  | 'TooMany'
  | 'Unknown'
  | 'Malformed';

export interface FieldError {
  type: FieldErrorType;
  /** The field's name as the API server reports it, such as `spec.containers[0].resources.limits[cpu]`. */
  field: string;
  /** The path to the value in the object. The API server's name for the field often differs from it. */
  path: PathSegment[];
  /** The text after the field's name, such as `Invalid value: -1: must be 0 or more`. */
  message: string;
  hint?: string;
}

export function formatSegment(segment: PathSegment): string {
  return typeof segment === 'number' ? `[${segment}]` : `.${segment}`;
}

/** Formats a path as a field's name, such as `spec.containers[0].image`. */
export function formatPath(path: readonly PathSegment[]): string {
  return new Field(undefined).descend(path).name;
}

/** Joins errors on one line, as the API server does. */
export function formatFieldErrors(errors: readonly FieldError[]): string {
  return errors.map(({ field, message }) => (field ? `${field}: ${message}` : message)).join(', ');
}

/** Checks the format of a string. Returns an error message, or `undefined` if the string is valid. */
export type Format = (text: string) => string | undefined;

type Keys<T> = keyof NonNullable<T> & string;
type Child<T, Key extends Keys<T>> = NonNullable<T>[Key] | Extract<T, undefined>;
type Item<T> = NonNullable<T> extends readonly (infer Each)[] ? Each : never;
type Entry<T> = NonNullable<T> extends Readonly<Record<string, infer Each>> ? Each : never;

const NONE: readonly never[] = [];

/**
 * A cursor into an object: a value, its path, and the error list that the whole object shares. Validators descend with
 * `at`, `get` and `list`, and report with the other methods. Checks skip an unset value, except for `require*`.
 *
 * The API server's name for a field sometimes differs from its path. A `label` argument replaces the part that the
 * field adds to its parent's name, which is normally `.key` or `[index]`. The label '' adds nothing.
 */
export class Field<T = unknown> {
  // With `declare`, no field initializer runs for each of these many short-lived objects.
  declare readonly value: T;
  declare readonly errors: FieldError[];
  declare private readonly parent: Field | undefined;
  declare private readonly segment: PathSegment | undefined;
  declare private readonly label: string | undefined;

  constructor(value: T, parent?: Field, segment?: PathSegment, label?: string) {
    this.value = value;
    this.errors = parent?.errors ?? [];
    this.parent = parent;
    this.segment = segment;
    this.label = label;
  }

  /** The key or index that this value has in its parent. */
  get key(): string {
    return String(this.segment ?? this.parent?.key ?? '');
  }

  get path(): PathSegment[] {
    const path = this.parent?.path ?? [];
    if (this.segment !== undefined) path.push(this.segment);
    return path;
  }

  get name(): string {
    const last = this.label ?? (this.segment === undefined ? '' : formatSegment(this.segment));
    const before = this.parent?.name ?? '';
    return before ? before + last : last.replace(/^\./, '');
  }

  /** Returns a child, whether or not it is set. */
  at<Key extends Keys<T>>(key: Key, label?: string): Field<Child<T, Key>> {
    return new Field((this.value as NonNullable<T> | undefined)?.[key] as Child<T, Key>, this, key, label);
  }

  /** Returns a child, or `undefined` if it is not set. */
  get<Key extends Keys<T>>(key: Key, label?: string): Field<NonNullable<Child<T, Key>>> | undefined {
    const value = (this.value as NonNullable<T> | undefined)?.[key];
    return value == null ? undefined : new Field(value as NonNullable<Child<T, Key>>, this, key, label);
  }

  /** Runs `rule` on a child, if it is set. */
  when<Key extends Keys<T>>(key: Key, rule: (child: Field<NonNullable<Child<T, Key>>>) => unknown): void {
    const child = this.get(key);
    if (child) rule(child);
  }

  /** Returns the items of a child that is a list, or none if it is not set. */
  list<Key extends Keys<T>>(key: Key): readonly Field<Item<Child<T, Key>>>[] {
    return (this.get(key)?.items() ?? NONE) as Field<Item<Child<T, Key>>>[];
  }

  /** Returns the items of this list. */
  items(label?: string): readonly Field<Item<T>>[] {
    const items = this.value as Item<T>[] | undefined;
    return items?.map((item, index) => new Field(item, this, index, label)) ?? NONE;
  }

  /** Returns the entries of this map. Their default label is `[key]`. */
  entries(label?: string): readonly Field<Entry<T>>[] {
    const map = this.value as Record<string, Entry<T>> | undefined;
    if (!map) return NONE;
    return Object.keys(map).map((key) => new Field(map[key] as Entry<T>, this, key, label ?? `[${key}]`));
  }

  entry(key: string, label = `[${key}]`): Field<Entry<T> | undefined> {
    return new Field(getOwn(this.value as Record<string, Entry<T>> | undefined, key), this, key, label);
  }

  /** Returns the field at a path below this one, to report on it. The result holds no value. */
  descend(path: readonly PathSegment[]): Field {
    return path.reduce<Field>((parent, segment) => new Field(undefined, parent, segment), this);
  }

  /** Returns a field with the same path and another value. `suffix` is appended to its name. */
  with<Other>(value: Other, suffix?: string): Field<Other> {
    return new Field(value, this, undefined, suffix);
  }

  /** Returns the same field with another label. */
  renamed(label: string): Field<T> {
    return new Field(this.value, this.parent, this.segment, label);
  }

  /** Substitutes `zero` for an unset value. In many fields, the API server can't tell the two apart. */
  or(zero: NonNullable<T>): Field<NonNullable<T>> {
    return this.with(this.value ?? zero);
  }

  report(type: FieldErrorType, message: string, hint?: string): void {
    if (this.errors.length >= MAX_ERRORS) return;
    this.errors.push({ type, field: this.name, path: this.path, message, ...(hint && { hint }) });
  }

  required(detail?: string): void {
    this.report('Required', detail ? `Required value: ${detail}` : 'Required value');
  }

  /** The message shows the value, unless it is a map or a list, which may be large. */
  invalid(detail: string, hint?: string): void {
    const shown = typeof this.value === 'object' || this.value === undefined ? '' : `${formatValue(this.value)}: `;
    this.report('Invalid', `Invalid value: ${shown}${detail}`, hint);
  }

  forbidden(detail: string): void {
    this.report('Forbidden', `Forbidden: ${detail}`);
  }

  duplicate(): void {
    this.report('Duplicate', `Duplicate value: ${formatValue(this.value)}`);
  }

  /** Reports a name that is not among `names`. `where` is the field in which it should have been declared. */
  notFound(this: Field<string>, where: string, names: Iterable<string> = []): void {
    const hint = didYouMean(this.value, names) ?? `Declare it in ${where}.`;
    this.report('NotFound', `Not found: ${formatValue(this.value)}`, hint);
  }

  tooLong(bytes: number): void {
    this.report('TooLong', `Too long: may not be more than ${bytes} bytes`);
  }

  /** Reports a missing value, an empty string or an empty list. Returns whether the value is present. */
  require(detail?: string): boolean {
    const { value } = this;
    const missing = value == null || value === '' || (Array.isArray(value) && value.length === 0);
    if (missing) this.required(detail);
    return !missing;
  }

  match(this: Field<string | undefined>, format: Format): boolean {
    const problem = this.value === undefined ? undefined : format(this.value);
    if (problem !== undefined) this.invalid(problem);
    return problem === undefined;
  }

  requireMatch(this: Field<string | undefined>, format: Format): boolean {
    return this.require() && this.match(format);
  }

  oneOf(supported: readonly unknown[]): boolean {
    const { value } = this;
    if (value === undefined || supported.includes(value)) return true;
    const names = supported.filter((each) => typeof each === 'string');
    const message = `Unsupported value: ${formatValue(value)}: supported values: ${supported.map(formatValue).join(', ')}`;
    this.report('NotSupported', message, typeof value === 'string' ? didYouMean(value, names) : undefined);
    return false;
  }

  requireOneOf(supported: readonly string[]): boolean {
    return this.require() && this.oneOf(supported);
  }

  between(this: Field<JsonNumber | undefined>, min: number, max: number): void {
    if (this.value === undefined || (this.value >= min && this.value <= max)) return;
    this.invalid(`must be between ${min} and ${max}, inclusive`);
  }

  atLeast(this: Field<JsonNumber | undefined>, min: JsonNumber): void {
    if (this.value !== undefined && this.value < min) this.invalid(`must be greater than or equal to ${min}`);
  }

  atMost(this: Field<JsonNumber | undefined>, max: JsonNumber): void {
    if (this.value !== undefined && this.value > max) this.invalid(`must be less than or equal to ${max}`);
  }

  atMostBytes(this: Field<string | undefined>, max: number): void {
    if (this.value !== undefined && Buffer.byteLength(this.value) > max) this.tooLong(max);
  }

  atMostItems(this: Field<readonly unknown[] | undefined>, max: number): void {
    const count = this.value?.length ?? 0;
    if (count > max) this.report('TooMany', `Too many: ${count}: must have at most ${max} items`);
  }

  /** Reports a duplicate if the value is in `seen`, and then adds it. Returns whether it was new. */
  unique(seen: Set<T>): boolean {
    const first = !seen.has(this.value);
    if (!first) this.duplicate();
    seen.add(this.value);
    return first;
  }
}

/** Reports a problem that doesn't make the object invalid. `rule` names the kind of warning, and is SARIF's rule ID. */
export type Warn = (field: Field, rule: string, message: string, hint?: string) => void;
