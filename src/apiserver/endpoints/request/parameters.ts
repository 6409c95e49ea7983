import { fromInteger, isInt64, type JsonNumber } from '../../../base/json.ts';
import { Field } from '../../../kube/machinery/field.ts';
import { badRequest, invalid } from '../../errors.ts';

/** A request's query. */
export class QueryParameters {
  readonly #query: URLSearchParams;

  constructor(query: string) {
    this.#query = new URLSearchParams(query);
  }

  /** An empty value counts as none. */
  text(name: string): string | undefined {
    return this.#query.get(name) || undefined;
  }

  all(name: string): string[] {
    return this.#query.getAll(name);
  }

  flag(name: string): boolean {
    return this.#query.has(name) && !/^(0|false)$/i.test(this.#query.get(name) ?? '');
  }

  /** For a count or a time-out, where the last digits of a huge value don't matter. */
  integer(name: string): number | undefined {
    const value = this.int64(name);
    return value === undefined ? undefined : Number(value);
  }

  int64(name: string): JsonNumber | undefined {
    const text = this.text(name);
    if (text === undefined) return undefined;
    if (/^-?\d{1,19}$/.test(text) && isInt64(BigInt(text))) return fromInteger(BigInt(text));
    throw badRequest(`${name} must be a whole number, not ${JSON.stringify(text)}`);
  }
}

/** Runs `rules` over a request's options, such as `CreateOptions`, and refuses them as it would an object. */
export function validateOptions<T>(
  about: { kind: string; group?: string; name?: string },
  options: T,
  rules: (options: Field<T>) => void,
): T {
  const root = new Field(options);
  rules(root);
  if (root.errors.length > 0) throw invalid({ group: '', ...about }, about.name ?? '', root.errors);
  return options;
}

export function validateDryRun(dryRun: Field<string[] | undefined>): void {
  for (const value of dryRun.items('')) value.oneOf(['All']);
}
