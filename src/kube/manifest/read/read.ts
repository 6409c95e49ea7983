import type { Step } from '../fault.ts';
import { Field } from '../field.ts';
import type { Finding, Position, Remark } from '../finding.ts';
import { isObject, type JsonObject, show } from '../json.ts';
import {
  MAX_ALIAS_EXPANSION,
  MAX_DOCUMENT_LENGTH,
  MAX_FAULTS,
  MAX_FILE_BYTES,
  MAX_LINES_AND_COMMAS,
  mebibytes,
} from '../limits.ts';
import { type Span, splitDocuments } from './documents.ts';
import { parseDocument, Unreadable } from './events.ts';
import { explainUnreadable } from './explain.ts';
import { Source } from './source.ts';
import { type Place, ValueBuilder } from './values.ts';

/** An object as a file has it: not yet checked, and without defaults. */
export interface Manifest {
  readonly file: string;
  /** Parts that were written with aliases are shared, so copy it before changing it. */
  readonly object: Record<string, unknown>;
  /** Where a value is written, or the nearest one above it if it is missing. With no path, the object itself. */
  locate(path?: readonly Step[]): Position;
  /** A finding that points at a value, or at its key. */
  finding(path: readonly Step[], remark: Remark, at?: 'key' | 'value'): Finding;
}

export interface Reading {
  manifests: Manifest[];
  findings: Finding[];
}

/** Reads a YAML or JSON stream. `List`s give their items. What can't be read becomes a finding. */
export function readManifests(text: string, file = '<input>'): Reading {
  const findings: Finding[] = [];
  return { manifests: [...eachManifest({ file, text }, findings)], findings };
}

export const FILE_TOO_LARGE = `the file is larger than the limit of ${mebibytes(MAX_FILE_BYTES)}`;

/** As `readManifests`, one object at a time, so that a caller need not keep them all. */
export function* eachManifest(input: { file: string; text: string }, findings: Finding[]): Generator<Manifest> {
  const source = new Source(input.file, input.text);
  const report = (offset: number, remark: Omit<Remark, 'field' | 'severity'> & Partial<Remark>): void =>
    void findings.push(source.finding(offset, { severity: 'error', field: '', ...remark }));
  if (source.text.length > MAX_FILE_BYTES) return report(0, { rule: 'Limit', message: FILE_TOO_LARGE });
  const garbled = source.text.indexOf('\uFFFD');
  if (garbled >= 0) {
    const message = 'this character is not valid UTF-8, and is read as U+FFFD';
    report(garbled, { severity: 'warning', rule: 'Encoding', message, hint: 'Save the file as UTF-8.' });
  }

  const budget = { characters: MAX_ALIAS_EXPANSION + 4 * source.text.length };
  for (const span of splitDocuments(source.text)) {
    const text = source.text.slice(span.start, span.end);
    try {
      checkSize(text);
      const builder = new ValueBuilder(parseDocument(text), { budget });
      const value = builder.build();
      for (const { path, offset } of builder.duplicates.slice(0, MAX_FAULTS)) {
        report(span.start + offset, {
          rule: 'Duplicate',
          field: path.reduce<Field>((parent, step) => new Field(undefined, parent, step), new Field(undefined)).name,
          message: `duplicate key ${show(path.at(-1))}`,
          hint: path.length > 1 ? 'Keep one of the two.' : 'Keep one of the two, or put --- between two objects.',
        });
      }
      if (value !== null) yield* objectsIn(value, new Document(source, span), { path: [], findings });
    } catch (error) {
      if (!(error instanceof Unreadable)) throw error;
      const { offset, remark } = explainUnreadable(error, text);
      report(span.start + offset, remark);
      if (budget.characters < 0) return;
    }
  }
}

function checkSize(text: string): void {
  if (text.length > MAX_DOCUMENT_LENGTH) {
    throw new Unreadable(0, `the document is larger than the limit of ${mebibytes(MAX_DOCUMENT_LENGTH)}`, 'Limit');
  }
  if (text.length <= MAX_LINES_AND_COMMAS) return;
  const separators = /,|\r\n?|\n/g;
  for (let count = 1; separators.test(text); count++) {
    if (count <= MAX_LINES_AND_COMMAS) continue;
    throw new Unreadable(0, `the document has more than ${MAX_LINES_AND_COMMAS} lines and commas`, 'Limit');
  }
}

function* objectsIn(
  value: unknown,
  document: Document,
  at: { path: Step[]; findings: Finding[] },
): Generator<Manifest> {
  const { path, findings } = at;
  if (!isObject(value)) {
    const message = `expected an object with apiVersion and kind, not ${Array.isArray(value) ? 'a list' : show(value)}`;
    const hint = Array.isArray(value) ? 'Put --- between objects, or make them the items of a List.' : undefined;
    const remark = { severity: 'error', rule: 'Malformed', field: '', message, ...(hint && { hint }) } as const;
    findings.push(new Written({}, document, path).finding([], remark));
    return;
  }
  const { apiVersion, kind, items = kind === 'List' ? null : undefined } = value;
  if (typeof kind !== 'string' || !kind.endsWith('List') || !(items === null || Array.isArray(items))) {
    yield new Written(value, document, path);
    return;
  }
  for (const [index, item] of ((items ?? []) as unknown[]).entries()) {
    // The server leaves the type out of the items of a PodList and its like.
    const typed = isObject(item) && kind !== 'List' ? { apiVersion, kind: kind.slice(0, -4), ...item } : item;
    yield* objectsIn(typed, document, { path: [...path, 'items', index], findings });
  }
}

/** Finds places by parsing its part of the file again, which spares clean documents the work and the memory. */
class Document {
  readonly source: Source;
  private readonly span: Span;
  private places: { root: Place | undefined; original: (offset: number) => number } | undefined;

  constructor(source: Source, span: Span) {
    this.source = source;
    this.span = span;
  }

  offset(path: readonly Step[], at: 'key' | 'value'): number {
    const text = this.source.text.slice(this.span.start, this.span.end);
    // An object that is refused for its size must not be parsed twice.
    if (path.length === 0) {
      const first = /^[ \t]*(?=[^\s#])/m.exec(text);
      return this.span.start + (first ? first.index + first[0].length : 0);
    }
    if (!this.places) {
      const parsed = parseDocument(text);
      const builder = new ValueBuilder(parsed, { budget: { characters: Infinity }, withPlaces: true });
      builder.build();
      this.places = { root: builder.place, original: parsed.original };
    }
    let place = this.places.root;
    let offset = Math.max(place?.value ?? 0, 0);
    for (const [index, step] of path.entries()) {
      place = place?.children?.get(step);
      if (!place) break;
      const atValue = at === 'value' && index === path.length - 1 && !place.children && place.value >= 0;
      const found = atValue ? place.value : (place.key ?? place.value);
      if (found >= 0) offset = found;
    }
    return this.span.start + this.places.original(offset);
  }
}

class Written implements Manifest {
  readonly object: JsonObject;
  readonly file: string;
  readonly #document: Document;
  readonly #path: readonly Step[];

  constructor(object: JsonObject, document: Document, path: readonly Step[]) {
    this.object = object;
    this.file = document.source.file;
    this.#document = document;
    this.#path = path;
  }

  locate(path: readonly Step[] = []): Position {
    return this.#document.source.position(this.#document.offset([...this.#path, ...path], 'value'));
  }

  finding(path: readonly Step[], remark: Remark, at: 'key' | 'value' = 'value'): Finding {
    return this.#document.source.finding(this.#document.offset([...this.#path, ...path], at), remark);
  }
}
