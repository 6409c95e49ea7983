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
  /** Its key, in a map. */
  key?: number;
  value: number;
  /** Only for maps and lists. */
  children?: Map<PathSegment, Location>;
}

export interface BuildOptions {
  /** What aliases may still add. The documents of a file share it. */
  budget: { characters: number };
  /** Whether to record places, which only a document with findings needs. */
  withLocations?: boolean;
}

interface Anchor {
  value: unknown;
  size: number;
  height: number;
  location: Location | undefined;
}

/** What a value's punctuation adds to its size, so that a flood of empty values counts too. */
const OVERHEAD = 4;

/**
 * Turns a document's events into JSON values, as kubectl does. The YAML library's own step stops at
 * the first duplicate key, keeps no places, and doesn't measure what aliases expand to.
 */
export class ValueBuilder {
  readonly duplicates: { path: PathSegment[]; offset: number }[] = [];
  /** The place of the value that was built last. */
  location: Location | undefined;
  /** About how many characters the document has as JSON. */
  size = 0;
  private readonly parsed: ParsedDocument;
  private readonly options: BuildOptions;
  private readonly anchors = new Map<string, Anchor>();
  private readonly path: PathSegment[] = [];
  /** The first event opens the document. */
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

  /** The next child's event. At the collection's end, it steps past that. */
  private nextChild(): Event | undefined {
    const event = this.parsed.events[this.index];
    if (event?.type !== EVENT_ID.POP) return event;
    this.index++;
    return undefined;
  }

  private child(step: PathSegment): unknown {
    this.path.push(step);
    const value = this.build();
    this.path.pop();
    return value;
  }

  private list(locations: Map<PathSegment, Location> | undefined): unknown[] {
    const list: unknown[] = [];
    while (this.nextChild()) {
      list.push(this.child(list.length));
      if (this.location) locations?.set(list.length - 1, this.location);
    }
    return list;
  }

  private map(locations: Map<PathSegment, Location> | undefined): JsonObject {
    const map: JsonObject = {};
    let merged: Set<string> | undefined;
    for (let event = this.nextChild(); event; event = this.nextChild()) {
      const offset = startOffset(event);
      const written = event.type === EVENT_ID.SCALAR ? this.build() : this.child('');
      if (typeof written === 'object') throw this.error(offset, 'a key must be text, not a map, a list or null');
      const key = typeof written === 'string' ? written : stringifyJson(written);
      const value = this.child(key);
      if (key === '<<' && event.type === EVENT_ID.SCALAR && event.style === SCALAR_STYLE.PLAIN) {
        for (const name of this.merge(map, value, { offset, places: locations })) (merged ??= new Set()).add(name);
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

  /** To kubectl a merge overrides the keys above it, and of several merged maps the first wins. */
  private merge(
    map: JsonObject,
    value: unknown,
    at: { offset: number; places?: Map<PathSegment, Location> },
  ): string[] {
    const sources = Array.isArray(value) ? (value as unknown[]) : [value];
    return [...sources.entries()].reverse().flatMap(([index, source]) => {
      if (!isObject(source)) throw this.error(at.offset, 'a merge key (<<) takes a map or a list of maps');
      const location = Array.isArray(value) ? this.location?.children?.get(index) : this.location;
      for (const [key, each] of location?.children ?? []) at.places?.set(key, each);
      for (const key of Object.keys(source)) setOwn(map, key, source[key]);
      return Object.keys(source);
    });
  }
}

/** Where an event's text starts, or -1 if it has none of its own to point at. */
function startOffset(event: Event): number {
  if (event.type === EVENT_ID.ALIAS) return event.anchorStart - 1;
  if (event.type !== EVENT_ID.SCALAR) return 'start' in event ? event.start : -1;
  if (event.style === SCALAR_STYLE.PLAIN) return event.valueStart;
  const quoted = event.style === SCALAR_STYLE.SINGLE_QUOTED || event.style === SCALAR_STYLE.DOUBLE_QUOTED;
  return quoted ? event.valueStart - 1 : -1;
}

// kubectl reads YAML 1.1's booleans and Go's integers, but not 1.1's dates or base-60 numbers.
// No schema of the YAML library does just that.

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

/** What an unquoted scalar means to kubectl. */
export function resolvePlain(text: string): unknown {
  const word = text.length <= 5 ? WORDS.get(text) : undefined;
  if (word !== undefined) return word;
  // Signs, the point and digits all come before ':'.
  if (text.charCodeAt(0) >= 0x3a) return text;
  const digits = text.replaceAll('_', '');
  const [, sign, rest] = PREFIXED_INTEGER.exec(digits) ?? [];
  if (rest !== undefined) {
    const literal = /^\d/.test(rest) ? `0o${rest}` : `0${rest}`;
    const size = Number(literal) <= 2 ** 64 ? BigInt(literal) : undefined;
    if (size !== undefined && size < 2n ** 64n) return fromInteger(sign === '-' ? -size : size);
  }
  // A commit hash such as 12e45678 is too large to be a number, and so stays text.
  return DECIMAL.test(digits) && Number.isFinite(Number(digits)) ? fromDecimal(digits) : text;
}

const TAGGED_TYPES = new Map([
  ['int', 'number'],
  ['float', 'number'],
  ['bool', 'boolean'],
  ['null', 'object'],
]);

/** What a scalar with a tag such as `!!int` means, or `undefined` if the two don't fit. Other tags leave text. */
export function resolveTagged(text: string, tag: string): unknown {
  const name = /^(?:!!|!<tag:yaml\.org,2002:)(\w+)>?$/.exec(tag)?.[1] ?? '';
  if (name === 'binary') return Buffer.from(text, 'base64').toString();
  if (!TAGGED_TYPES.has(name)) return text;
  const value = resolvePlain(text);
  if (name === 'float' && isNumber(value)) return fromFloat(Number(value));
  return (isNumber(value) ? 'number' : typeof value) === TAGGED_TYPES.get(name) ? value : undefined;
}
