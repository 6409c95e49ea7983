import { EVENT_ID, type Event, getScalarValue, SCALAR_STYLE, type ScalarEvent } from 'js-yaml';
import {
  formatValue,
  fromDecimal,
  fromFloat,
  fromInteger,
  isNumber,
  isObject,
  type JsonObject,
  setOwn,
  stringifyJson,
} from '../../base/json.ts';
import type { PathSegment } from '../machinery/field.ts';
import { formatMebibytes, MAX_ALIAS_EXPANSION, MAX_DEPTH } from '../machinery/limits.ts';
import { type ParsedDocument, tooDeepError, YamlError } from './yaml-parser.ts';

/** Where a value is written, as offsets in the parsed text. */
export interface Location {
  /** The offset of its key, if it is in a map. */
  key?: number;
  value: number;
  /** Set only for maps and lists. */
  children?: Locations;
}

type Locations = Map<PathSegment, Location>;

interface BuildOptions {
  /** The characters that aliases may still add. All documents of a file share this budget. */
  budget: { characters: number };
  /** Whether to record locations, which only a document with diagnostics needs. */
  withLocations?: boolean;
}

interface Anchor {
  value: unknown;
  size: number;
  height: number;
  location: Location | undefined;
}

/** The size that is charged for a value's punctuation, so that a flood of empty values counts too. */
const OVERHEAD = 4;

/**
 * Builds JSON values from a document's parser events, as kubectl would. The YAML library's own builder stops at the
 * first duplicate key, records no locations, and doesn't measure what aliases expand to.
 */
export class ValueBuilder {
  readonly duplicates: { path: PathSegment[]; offset: number }[] = [];
  /** The location of the value that was built last. */
  location: Location | undefined;
  /** The approximate length of the document as JSON. */
  size = 0;
  private readonly parsed: ParsedDocument;
  private readonly options: BuildOptions;
  private readonly anchors = new Map<string, Anchor>();
  private readonly path: PathSegment[] = [];
  /** Event 0 only opens the document. */
  private index = 1;
  private deepest = 0;

  constructor(parsed: ParsedDocument, options: BuildOptions) {
    this.parsed = parsed;
    this.options = options;
  }

  build(): unknown {
    const event = this.parsed.events[this.index++];
    if (!event || event.type === EVENT_ID.POP || event.type === EVENT_ID.DOCUMENT) return null;
    const name = event.anchorStart < 0 ? undefined : this.parsed.text.slice(event.anchorStart, event.anchorEnd);
    if (event.type === EVENT_ID.ALIAS) return this.expand(name ?? '', startOffset(event));
    const { size, deepest } = this;
    const depth = this.path.length;
    if (depth > MAX_DEPTH) throw tooDeepError(this.parsed.original(startOffset(event)));
    this.deepest = depth;
    this.size += OVERHEAD;
    const children =
      this.options.withLocations && event.type !== EVENT_ID.SCALAR ? new Map<PathSegment, Location>() : undefined;
    let value: unknown;
    if (event.type === EVENT_ID.SCALAR) value = this.scalar(event);
    else value = event.type === EVENT_ID.MAPPING ? this.map(children) : this.list(children);
    if (this.options.withLocations) this.location = { value: startOffset(event), children };
    if (name)
      this.anchors.set(name, { value, size: this.size - size, height: this.deepest - depth, location: this.location });
    this.deepest = Math.max(deepest, this.deepest);
    return value;
  }

  private error(offset: number, message: string, rule?: YamlError['rule']): YamlError {
    return new YamlError(this.parsed.original(Math.max(offset, 0)), message, rule);
  }

  private expand(name: string, offset: number): unknown {
    const anchor = this.anchors.get(name);
    if (!anchor) throw this.error(offset, `the alias ${formatValue(`*${name}`)} has no complete anchor before it`);
    this.size += anchor.size;
    this.deepest = Math.max(this.deepest, this.path.length + anchor.height);
    if (this.deepest > MAX_DEPTH) throw tooDeepError(this.parsed.original(offset));
    if ((this.options.budget.characters -= anchor.size) < 0) {
      const limit = `${formatMebibytes(MAX_ALIAS_EXPANSION)} plus four times the file's size`;
      throw this.error(offset, `the aliases expand past the limit of ${limit}`, 'Limit');
    }
    this.location = anchor.location && { value: offset, children: anchor.location.children };
    return anchor.value;
  }

  private scalar(event: ScalarEvent): unknown {
    const text = getScalarValue(this.parsed.text, event);
    this.size += text.length;
    const tag = event.tagStart < 0 ? undefined : this.parsed.text.slice(event.tagStart, event.tagEnd);
    const value = tag ? resolveTagged(text, tag) : event.style === SCALAR_STYLE.PLAIN ? resolvePlain(text) : text;
    if (value === undefined) throw this.error(event.tagStart, `${formatValue(text)} is not a ${tag}`);
    if (typeof value === 'number' && !Number.isFinite(value)) {
      throw this.error(event.valueStart, `${text} is a number that JSON can't hold; put it in quotes if it is text`);
    }
    return value;
  }

  /** Returns the next child's event. At the end of the collection, it consumes the closing event instead. */
  private nextChild(): Event | undefined {
    const event = this.parsed.events[this.index];
    if (event?.type !== EVENT_ID.POP) return event;
    this.index++;
    return undefined;
  }

  private child(segment: PathSegment): unknown {
    this.path.push(segment);
    const value = this.build();
    this.path.pop();
    return value;
  }

  private list(locations: Locations | undefined): unknown[] {
    const list: unknown[] = [];
    while (this.nextChild()) {
      list.push(this.child(list.length));
      if (this.location) locations?.set(list.length - 1, this.location);
    }
    return list;
  }

  private map(locations: Locations | undefined): JsonObject {
    const map: JsonObject = {};
    let merged: Set<string> | undefined;
    for (let event = this.nextChild(); event; event = this.nextChild()) {
      const offset = startOffset(event);
      const written = event.type === EVENT_ID.SCALAR ? this.build() : this.child('');
      if (typeof written === 'object') throw this.error(offset, 'a key must be text, not a map, a list or null');
      const key = typeof written === 'string' ? written : stringifyJson(written);
      const value = this.child(key);
      if (key === '<<' && event.type === EVENT_ID.SCALAR && event.style === SCALAR_STYLE.PLAIN) {
        for (const name of this.merge(map, value, offset, locations)) (merged ??= new Set()).add(name);
        continue;
      }
      if (Object.hasOwn(map, key) && !merged?.delete(key)) {
        this.duplicates.push({ path: [...this.path, key], offset: this.parsed.original(offset) });
      }
      setOwn(map, key, value);
      if (this.location) locations?.set(key, { ...this.location, key: offset });
    }
    return map;
  }

  /** Applies a `<<` key. As in kubectl, it overrides the keys above it, and the first of several merged maps wins. */
  private merge(map: JsonObject, value: unknown, offset: number, locations: Locations | undefined): string[] {
    const sources = Array.isArray(value) ? (value as unknown[]) : [value];
    return [...sources.entries()].reverse().flatMap(([index, source]) => {
      if (!isObject(source)) throw this.error(offset, 'a merge key (<<) takes a map or a list of maps');
      const location = Array.isArray(value) ? this.location?.children?.get(index) : this.location;
      for (const [key, each] of location?.children ?? []) locations?.set(key, each);
      for (const key of Object.keys(source)) setOwn(map, key, source[key]);
      return Object.keys(source);
    });
  }
}

/** Returns the offset at which an event's text starts, or -1 if it has no text to point at. */
function startOffset(event: Event): number {
  if (event.type === EVENT_ID.ALIAS) return event.anchorStart - 1;
  if (event.type !== EVENT_ID.SCALAR) return 'start' in event ? event.start : -1;
  if (event.style === SCALAR_STYLE.PLAIN) return event.valueStart;
  const quoted = event.style === SCALAR_STYLE.SINGLE_QUOTED || event.style === SCALAR_STYLE.DOUBLE_QUOTED;
  return quoted ? event.valueStart - 1 : -1;
}

// kubectl reads YAML 1.1's booleans and Go's integers, but not YAML 1.1's dates or base-60 numbers. None of the YAML
// library's schemas matches that.

const WORDS = new Map<string, unknown>();
for (const [value, spellings] of [
  [true, 'y Y yes Yes YES on On ON true True TRUE'],
  [false, 'n N no No NO off Off OFF false False FALSE'],
  [null, ' ~ null Null NULL'],
  [Infinity, '.inf .Inf .INF +.inf +.Inf +.INF'],
  [-Infinity, '-.inf -.Inf -.INF'],
  [NaN, '.nan .NaN .NAN'],
] as const) {
  for (const spelling of spellings.split(' ')) WORDS.set(spelling, value);
}

const PREFIXED_INTEGER = /^([+-]?)0(x[\da-f]+|b[01]+|o?[0-7]+)$/i;
const DECIMAL = /^[+-]?(?:\.\d+|\d+(?:\.\d*)?)(?:e[+-]?\d+)?$/i;

/** Returns the value of an unquoted scalar, as kubectl reads it. */
function resolvePlain(text: string): unknown {
  const word = text.length <= 5 ? WORDS.get(text) : undefined;
  if (word !== undefined) return word;
  // A fast path for words: signs, the decimal point and digits all come before ':' in ASCII.
  if (text.charCodeAt(0) >= 0x3a) return text;
  const digits = text.replaceAll('_', '');
  const [, sign, rest] = PREFIXED_INTEGER.exec(digits) ?? [];
  if (rest !== undefined) {
    const literal = /^\d/.test(rest) ? `0o${rest}` : `0${rest}`;
    const size = Number(literal) <= 2 ** 64 ? BigInt(literal) : undefined;
    if (size !== undefined && size < 2n ** 64n) return fromInteger(sign === '-' ? -size : size);
  }
  // A commit hash such as 12e45678 is too large to be a number, and so stays a string.
  return DECIMAL.test(digits) && Number.isFinite(Number(digits)) ? fromDecimal(digits) : text;
}

const TAGGED_TYPES = new Map([
  ['int', 'number'],
  ['float', 'number'],
  ['bool', 'boolean'],
  ['null', 'object'],
]);

/** Resolves a scalar with a tag such as `!!int`, or returns `undefined` on a mismatch. Unknown tags are ignored. */
function resolveTagged(text: string, tag: string): unknown {
  const name = /^(?:!!|!<tag:yaml\.org,2002:)(\w+)>?$/.exec(tag)?.[1] ?? '';
  if (name === 'binary') return Buffer.from(text, 'base64').toString();
  if (!TAGGED_TYPES.has(name)) return text;
  const value = resolvePlain(text);
  if (name === 'float' && isNumber(value)) return fromFloat(Number(value));
  return (isNumber(value) ? 'number' : typeof value) === TAGGED_TYPES.get(name) ? value : undefined;
}
