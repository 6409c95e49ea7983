// Turns YAML or JSON text into manifests: objects that remember where in the file each value is written.
import { LxpodError } from '../../base/errors.ts';
import { formatValue, isObject, type JsonObject } from '../../base/json.ts';
import { formatPath, type PathSegment } from '../machinery/field.ts';
import {
  formatMebibytes,
  MAX_ALIAS_EXPANSION,
  MAX_DOCUMENT_LENGTH,
  MAX_ERRORS,
  MAX_FILE_BYTES,
  MAX_LINES_AND_COMMAS,
} from '../machinery/limits.ts';
import { type Diagnostic, type DiagnosticDetails, type Position, SourceFile } from './diagnostic.ts';
import { explainYamlError } from './yaml-errors.ts';
import { parseDocument, type Span, splitDocuments, YamlError } from './yaml-parser.ts';
import { type Location, ValueBuilder } from './yaml-values.ts';

/** An object as it is written in a file: not validated, and without defaults. */
export interface Manifest {
  readonly file: string;
  /** Parts that were written with YAML aliases are shared, so copy the object before changing it. */
  readonly object: Record<string, unknown>;
  /** Returns the position of a value, or of its nearest ancestor if it is missing. The default is the object itself. */
  locate(path?: readonly PathSegment[]): Position;
  /** Returns a diagnostic that points at a value, or at its key. */
  diagnostic(path: readonly PathSegment[], details: DiagnosticDetails, at?: 'key' | 'value'): Diagnostic;
}

/** Reads a YAML or JSON stream. A `List` is replaced by its items, and a syntax error becomes a diagnostic. */
export function readManifests(text: string, file = '<input>'): { manifests: Manifest[]; diagnostics: Diagnostic[] } {
  const diagnostics: Diagnostic[] = [];
  return { manifests: [...eachManifest({ file, text }, diagnostics)], diagnostics };
}

export const FILE_TOO_LARGE = `the file is larger than the limit of ${formatMebibytes(MAX_FILE_BYTES)}`;

/** Like `readManifests`, but yields one object at a time, so that the caller needn't keep them all. */
export function* eachManifest(input: { file: string; text: string }, diagnostics: Diagnostic[]): Generator<Manifest> {
  const source = new SourceFile(input.file, input.text);
  const report = (offset: number, details: Pick<Diagnostic, 'rule' | 'message'> & Partial<DiagnosticDetails>): void =>
    void diagnostics.push(source.diagnostic(offset, { severity: 'error', field: '', ...details }));
  if (source.text.length > MAX_FILE_BYTES) return report(0, { rule: 'Limit', message: FILE_TOO_LARGE });
  const invalidByte = source.text.indexOf('\uFFFD');
  if (invalidByte >= 0) {
    const message = 'this character is not valid UTF-8, and is read as U+FFFD';
    report(invalidByte, { severity: 'warning', rule: 'Encoding', message, hint: 'Save the file as UTF-8.' });
  }

  const budget = { characters: MAX_ALIAS_EXPANSION + 4 * source.text.length };
  for (const span of splitDocuments(source.text)) {
    const text = source.text.slice(span.start, span.end);
    try {
      assertSize(text);
      const builder = new ValueBuilder(parseDocument(text), { budget });
      const value = builder.build();
      for (const { path, offset } of builder.duplicates.slice(0, MAX_ERRORS)) {
        report(span.start + offset, {
          rule: 'Duplicate',
          field: formatPath(path),
          message: `duplicate key ${formatValue(path.at(-1))}`,
          hint: path.length > 1 ? 'Keep one of the two.' : 'Keep one of the two, or put --- between two objects.',
        });
      }
      if (value !== null) yield* expandLists(value, new Document(source, span), { path: [], diagnostics });
    } catch (error) {
      if (!(error instanceof YamlError)) throw error;
      const { offset, ...details } = explainYamlError(error, text);
      report(span.start + offset, { rule: error.rule, ...details });
      if (budget.characters < 0) return;
    }
  }
}

function assertSize(text: string): void {
  if (text.length > MAX_DOCUMENT_LENGTH) {
    throw new YamlError(0, `the document is larger than the limit of ${formatMebibytes(MAX_DOCUMENT_LENGTH)}`, 'Limit');
  }
  if (text.length <= MAX_LINES_AND_COMMAS) return;
  const separators = /,|\r\n?|\n/g;
  for (let count = 1; separators.test(text); count++) {
    if (count <= MAX_LINES_AND_COMMAS) continue;
    throw new YamlError(0, `the document has more than ${MAX_LINES_AND_COMMAS} lines and commas`, 'Limit');
  }
}

function* expandLists(
  value: unknown,
  document: Document,
  at: { path: PathSegment[]; diagnostics: Diagnostic[] },
): Generator<Manifest> {
  const { path, diagnostics } = at;
  if (!isObject(value)) {
    const message = `expected an object with apiVersion and kind, not ${Array.isArray(value) ? 'a list' : formatValue(value)}`;
    const hint = Array.isArray(value) ? 'Put --- between objects, or make them the items of a List.' : undefined;
    const details = { severity: 'error', rule: 'Malformed', field: '', message, ...(hint && { hint }) } as const;
    diagnostics.push(document.manifest({}, path).diagnostic([], details));
    return;
  }
  const { apiVersion, kind, items = kind === 'List' ? null : undefined } = value;
  if (typeof kind !== 'string' || !kind.endsWith('List') || !(items === null || Array.isArray(items))) {
    yield document.manifest(value, path);
    return;
  }
  for (const [index, item] of ((items ?? []) as unknown[]).entries()) {
    // The API server omits `apiVersion` and `kind` from the items of a typed list, such as a PodList.
    const typed = isObject(item) && kind !== 'List' ? { apiVersion, kind: kind.slice(0, -4), ...item } : item;
    yield* expandLists(typed, document, { path: [...path, 'items', index], diagnostics });
  }
}

/** One YAML document. It finds positions by parsing its text again, so that valid documents don't pay for them. */
class Document {
  private readonly source: SourceFile;
  private readonly span: Span;
  private locations: { root: Location | undefined; original: (offset: number) => number } | undefined;

  constructor(source: SourceFile, span: Span) {
    this.source = source;
    this.span = span;
  }

  /** Returns the manifest of the object at `base` in this document. `base` is empty unless the object is in a List. */
  manifest(object: JsonObject, base: readonly PathSegment[]): Manifest {
    const { source } = this;
    return {
      file: source.file,
      object,
      locate: (path = []) => source.position(this.offset([...base, ...path], 'value')),
      diagnostic: (path, details, at = 'value') => source.diagnostic(this.offset([...base, ...path], at), details),
    };
  }

  private offset(path: readonly PathSegment[], at: 'key' | 'value'): number {
    const text = this.source.text.slice(this.span.start, this.span.end);
    // This avoids a second parse of an object that was rejected for its size.
    if (path.length === 0) {
      const first = /^[ \t]*(?=[^\s#])/m.exec(text);
      return this.span.start + (first ? first.index + first[0].length : 0);
    }
    if (!this.locations) {
      const parsed = parseDocument(text);
      const builder = new ValueBuilder(parsed, { budget: { characters: Infinity }, withLocations: true });
      builder.build();
      this.locations = { root: builder.location, original: parsed.original };
    }
    let location = this.locations.root;
    let offset = Math.max(location?.value ?? 0, 0);
    for (const [index, segment] of path.entries()) {
      location = location?.children?.get(segment);
      if (!location) break;
      const atValue = at === 'value' && index === path.length - 1 && !location.children && location.value >= 0;
      const found = atValue ? location.value : (location.key ?? location.value);
      if (found >= 0) offset = found;
    }
    return this.span.start + this.locations.original(offset);
  }
}

export interface DuplicateKey {
  readonly path: readonly PathSegment[];
  readonly line: number;
}

/** Reads one YAML or JSON document of any shape. Throws `invalid`, with the line number. */
export function readValue(text: string): { value: unknown; duplicates: DuplicateKey[] } {
  const [{ start, end } = { start: 0, end: 0 }, another] = splitDocuments(text);
  if (another) throw new LxpodError('invalid', 'it holds more than one document');
  let [line, counted] = [1, 0];
  /** Counts on from the previous call, whose offset must not be greater. */
  const lineAt = (offset: number): number => {
    for (; counted < start + offset; counted++) if (text[counted] === '\n') line++;
    return line;
  };
  try {
    const budget = { characters: MAX_ALIAS_EXPANSION };
    const builder = new ValueBuilder(parseDocument(text.slice(start, end)), { budget });
    const value = builder.build();
    const duplicates = builder.duplicates.slice(0, MAX_ERRORS).sort((a, b) => a.offset - b.offset);
    return { value, duplicates: duplicates.map(({ path, offset }) => ({ path, line: lineAt(offset) })) };
  } catch (cause) {
    if (!(cause instanceof YamlError)) throw cause;
    throw new LxpodError('invalid', `line ${lineAt(cause.offset)}: ${cause.message}`, { cause });
  }
}
