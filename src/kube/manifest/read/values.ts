import { EVENT_ID, type Event, getScalarValue, SCALAR_STYLE, type ScalarEvent } from 'js-yaml';
import type { PathSegment } from '../fault.ts';
import { stringifyJson } from '../json-text.ts';
import { isObject, type JsonObject, setOwn, formatValue } from '../json.ts';
import { MAX_ALIAS_EXPANSION, MAX_DEPTH, formatMebibytes } from '../limits.ts';
import { type ParsedDocument, tooDeepError, YamlError } from './events.ts';
import { resolvePlain, resolveTagged } from './scalars.ts';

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
