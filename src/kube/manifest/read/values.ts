import { EVENT_ID, type Event, getScalarValue, SCALAR_STYLE, type ScalarEvent } from 'js-yaml';
import type { Step } from '../fault.ts';
import { stringifyJson } from '../json-text.ts';
import { isObject, type JsonObject, put, show } from '../json.ts';
import { MAX_ALIAS_EXPANSION, MAX_DEPTH, mebibytes } from '../limits.ts';
import { type Parsed, tooDeep, Unreadable } from './events.ts';
import { resolvePlain, resolveTagged } from './scalars.ts';

/** Where a value is written, as offsets in the parsed text. */
export interface Place {
  /** Its key, in a map. */
  key?: number;
  value: number;
  /** Only for maps and lists. */
  children?: Map<Step, Place>;
}

export interface BuildOptions {
  /** What aliases may still add. The documents of a file share it. */
  budget: { characters: number };
  /** Whether to record places, which only a document with findings needs. */
  withPlaces?: boolean;
}

interface Anchor {
  value: unknown;
  size: number;
  height: number;
  place: Place | undefined;
}

/** What a value's punctuation adds to its size, so that a flood of empty values counts too. */
const OVERHEAD = 4;

/**
 * Turns a document's events into JSON values, as kubectl does. The YAML library's own step stops at
 * the first duplicate key, keeps no places, and doesn't measure what aliases expand to.
 */
export class ValueBuilder {
  readonly duplicates: { path: Step[]; offset: number }[] = [];
  /** The place of the value that was built last. */
  place: Place | undefined;
  /** About how many characters the document has as JSON. */
  size = 0;
  private readonly parsed: Parsed;
  private readonly options: BuildOptions;
  private readonly anchors = new Map<string, Anchor>();
  private readonly path: Step[] = [];
  /** The first event opens the document. */
  private index = 1;
  private deepest = 0;

  constructor(parsed: Parsed, options: BuildOptions) {
    this.parsed = parsed;
    this.options = options;
  }

  build(): unknown {
    const event = this.parsed.events[this.index++];
    if (!event || event.type === EVENT_ID.POP || event.type === EVENT_ID.DOCUMENT) return null;
    const name = event.anchorStart < 0 ? undefined : this.parsed.text.slice(event.anchorStart, event.anchorEnd);
    if (event.type === EVENT_ID.ALIAS) return this.expand(name ?? '', offsetOf(event));
    const { size, deepest } = this;
    const depth = this.path.length;
    if (depth > MAX_DEPTH) throw tooDeep(this.parsed.original(offsetOf(event)));
    this.deepest = depth;
    this.size += OVERHEAD;
    const children = this.options.withPlaces && event.type !== EVENT_ID.SCALAR ? new Map<Step, Place>() : undefined;
    let value: unknown;
    if (event.type === EVENT_ID.SCALAR) value = this.scalar(event);
    else value = event.type === EVENT_ID.MAPPING ? this.map(children) : this.list(children);
    if (this.options.withPlaces) this.place = { value: offsetOf(event), children };
    if (name)
      this.anchors.set(name, { value, size: this.size - size, height: this.deepest - depth, place: this.place });
    this.deepest = Math.max(deepest, this.deepest);
    return value;
  }

  private refusal(offset: number, message: string, rule?: Unreadable['rule']): Unreadable {
    return new Unreadable(this.parsed.original(Math.max(offset, 0)), message, rule);
  }

  private expand(name: string, offset: number): unknown {
    const anchor = this.anchors.get(name);
    if (!anchor) throw this.refusal(offset, `the alias ${show(`*${name}`)} has no complete anchor before it`);
    this.size += anchor.size;
    this.deepest = Math.max(this.deepest, this.path.length + anchor.height);
    if (this.deepest > MAX_DEPTH) throw tooDeep(this.parsed.original(offset));
    if ((this.options.budget.characters -= anchor.size) < 0) {
      const limit = `${mebibytes(MAX_ALIAS_EXPANSION)} plus four times the file's size`;
      throw this.refusal(offset, `the aliases expand past the limit of ${limit}`, 'Limit');
    }
    this.place = anchor.place && { value: offset, children: anchor.place.children };
    return anchor.value;
  }

  private scalar(event: ScalarEvent): unknown {
    const text = getScalarValue(this.parsed.text, event);
    this.size += text.length;
    const tag = event.tagStart < 0 ? undefined : this.parsed.text.slice(event.tagStart, event.tagEnd);
    const value = tag ? resolveTagged(text, tag) : event.style === SCALAR_STYLE.PLAIN ? resolvePlain(text) : text;
    if (value === undefined) throw this.refusal(event.tagStart, `${show(text)} is not a ${tag}`);
    if (typeof value === 'number' && !Number.isFinite(value)) {
      throw this.refusal(event.valueStart, `${text} is a number that JSON can't hold; put it in quotes if it is text`);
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

  private child(step: Step): unknown {
    this.path.push(step);
    const value = this.build();
    this.path.pop();
    return value;
  }

  private list(places: Map<Step, Place> | undefined): unknown[] {
    const list: unknown[] = [];
    while (this.nextChild()) {
      list.push(this.child(list.length));
      if (this.place) places?.set(list.length - 1, this.place);
    }
    return list;
  }

  private map(places: Map<Step, Place> | undefined): JsonObject {
    const map: JsonObject = {};
    let merged: Set<string> | undefined;
    for (let event = this.nextChild(); event; event = this.nextChild()) {
      const offset = offsetOf(event);
      const written = event.type === EVENT_ID.SCALAR ? this.build() : this.child('');
      if (typeof written === 'object') throw this.refusal(offset, 'a key must be text, not a map, a list or null');
      const key = typeof written === 'string' ? written : stringifyJson(written);
      const value = this.child(key);
      if (key === '<<' && event.type === EVENT_ID.SCALAR && event.style === SCALAR_STYLE.PLAIN) {
        for (const name of this.merge(map, value, { offset, places })) (merged ??= new Set()).add(name);
        continue;
      }
      if (Object.hasOwn(map, key) && !merged?.delete(key)) {
        this.duplicates.push({ path: [...this.path, key], offset: this.parsed.original(offset) });
      }
      put(map, key, value);
      if (this.place) places?.set(key, { ...this.place, key: offset });
    }
    return map;
  }

  /** To kubectl a merge overrides the keys above it, and of several merged maps the first wins. */
  private merge(map: JsonObject, value: unknown, at: { offset: number; places?: Map<Step, Place> }): string[] {
    const sources = Array.isArray(value) ? (value as unknown[]) : [value];
    return [...sources.entries()].reverse().flatMap(([index, source]) => {
      if (!isObject(source)) throw this.refusal(at.offset, 'a merge key (<<) takes a map or a list of maps');
      const place = Array.isArray(value) ? this.place?.children?.get(index) : this.place;
      for (const [key, each] of place?.children ?? []) at.places?.set(key, each);
      for (const key of Object.keys(source)) put(map, key, source[key]);
      return Object.keys(source);
    });
  }
}

/** Where an event's text starts, or -1 if it has none of its own to point at. */
function offsetOf(event: Event): number {
  if (event.type === EVENT_ID.ALIAS) return event.anchorStart - 1;
  if (event.type !== EVENT_ID.SCALAR) return 'start' in event ? event.start : -1;
  if (event.style === SCALAR_STYLE.PLAIN) return event.valueStart;
  const quoted = event.style === SCALAR_STYLE.SINGLE_QUOTED || event.style === SCALAR_STYLE.DOUBLE_QUOTED;
  return quoted ? event.valueStart - 1 : -1;
}
