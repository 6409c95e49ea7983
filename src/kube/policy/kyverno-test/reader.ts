import { isAbsolute, join } from 'node:path';
import { isObject } from '../../../base/json.ts';
import { Field } from '../../machinery/field.ts';
import type { Schema } from '../../machinery/schema/schema.ts';
import { toDiagnostic } from '../../manifest/check.ts';
import type { Diagnostic } from '../../manifest/diagnostic.ts';
import type { Manifest } from '../../manifest/read.ts';
import { validateShape } from '../engine/shape.ts';
import { loadManifests } from '../loader/load.ts';

/** Reads the files that a test names, each only once, and collects their diagnostics. */
export class TestFileReader {
  readonly diagnostics: Diagnostic[] = [];
  readonly #directory: string;
  readonly #read = new Map<string, Manifest[]>();

  constructor(directory = '') {
    this.#directory = directory;
  }

  async manifests(...names: (string | undefined)[]): Promise<Manifest[]> {
    const all: Manifest[] = [];
    for (const name of names.filter((each) => each !== undefined)) {
      const path = isAbsolute(name) ? name : join(this.#directory, name);
      if (!this.#read.has(path)) {
        const { manifests, diagnostics } = await loadManifests([path]);
        // A duplicate key is only a warning, because Kyverno accepts it and uses the last value.
        this.diagnostics.push(
          ...diagnostics.map((each): Diagnostic =>
            each.rule === 'Duplicate' ? { ...each, severity: 'warning' } : each,
          ),
        );
        this.#read.set(path, manifests);
      }
      all.push(...(this.#read.get(path) ?? []));
    }
    return all;
  }

  /** Returns the documents of a file that are valid by the schema, and reports the others. */
  async documents<T>(name: string | undefined, schema: Schema): Promise<{ value: T; manifest: Manifest }[]> {
    return (await this.manifests(name)).flatMap((manifest) => {
      const root = new Field(normalizeKeys(manifest.object, schema));
      const value = validateShape<T>(root, schema)?.value;
      this.diagnostics.push(...root.errors.map((error) => toDiagnostic(manifest, error)));
      return value === undefined ? [] : [{ value, manifest }];
    });
  }
}

/** Changes keys to the schema's case, because Kyverno reads the keys of these files case-insensitively. */
function normalizeKeys(value: unknown, { items, properties }: Schema): unknown {
  if (Array.isArray(value) && items) return value.map((item) => normalizeKeys(item, items));
  if (!isObject(value) || !properties) return value;
  const entries = Object.entries(value).map(([key, each]) => {
    const name = Object.hasOwn(properties, key)
      ? key
      : Object.keys(properties).find((known) => known.toLowerCase() === key.toLowerCase());
    return name === undefined ? [key, each] : [name, normalizeKeys(each, properties[name] ?? {})];
  });
  return Object.fromEntries(entries);
}
