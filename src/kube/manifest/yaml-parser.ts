import { type Event, parseEvents, YAMLException } from 'js-yaml';
import { MAX_DEPTH } from '../machinery/limits.ts';

/** The part of a file that holds one document. */
export interface Span {
  start: number;
  end: number;
}

/**
 * Splits a file into documents before parsing, as kubectl does. A syntax error then doesn't hide the other documents,
 * and only one document's parser events are in memory at a time.
 */
export function* splitDocuments(text: string): Generator<Span> {
  const separators = /(?:^|[\r\n])\uFEFF?(?:---|\.\.\.)(?=[\s#]|$)/g;
  for (let start = 0, more = true; more; start = separators.lastIndex) {
    const separator = separators.exec(text);
    more = separator !== null;
    // A block scalar keeps its last line break.
    const end = separator ? separator.index + Number(/^[\r\n]/.test(separator[0])) : text.length;
    const content = text.slice(start, end);
    if (/^\s*\{\s*"/.test(content)) yield* splitJsonStream(content, start);
    else if (/^[ \t]*[^\s#%]/m.test(content)) yield { start, end };
  }
}

/** Splits JSON objects that follow one another without a separator, as jq prints them. */
function* splitJsonStream(content: string, offset: number): Generator<Span> {
  let [start, depth, quoted] = [0, 0, false];
  const another = /\s*\{/y;
  for (let index = 0; index < content.length; index++) {
    const char = content[index];
    if (char === '"') quoted = !quoted;
    else if (quoted) index += Number(char === '\\');
    else if (char === '{') depth++;
    else if (char === '}' && --depth === 0) {
      another.lastIndex = index + 1;
      if (!another.test(content)) break;
      yield { start: offset + start, end: offset + index + 1 };
      start = another.lastIndex - 1;
    }
  }
  yield { start: offset + start, end: offset + content.length };
}

/** A document can't be read. `offset` is relative to that document's text. */
export class YamlError extends Error {
  readonly offset: number;
  readonly rule: 'Syntax' | 'Limit';

  constructor(offset: number, message: string, rule: YamlError['rule'] = 'Syntax') {
    super(message);
    this.offset = offset;
    this.rule = rule;
  }
}

export const tooDeepError = (offset: number): YamlError =>
  new YamlError(offset, `the document is nested more than ${MAX_DEPTH} levels deep`, 'Limit');

export interface ParsedDocument {
  events: Event[];
  /** The repaired text, to which the events' offsets refer. */
  text: string;
  /** Converts an offset in `text` to an offset in the document as it was written. */
  original: (offset: number) => number;
}

/** Spaces that were inserted at an offset. */
type Repair = { offset: number; spaces: number };

/** Each repair parses the document again, so the number of repairs times the document's length is limited. */
const MAX_REPAIR_WORK = 4_000_000;

/**
 * Parses one document to events. kubectl accepts two things that YAML forbids: under-indented lines inside brackets or
 * quotes, and a comment with no space before it. Both are repaired by inserting spaces, which changes no value.
 */
export function parseDocument(written: string): ParsedDocument {
  let text = written;
  const repairs: Repair[] = [];
  const undo = (at: number, { offset, spaces }: Repair): number => (at > offset ? Math.max(offset, at - spaces) : at);
  const original = (offset: number): number => repairs.reduceRight(undo, offset);
  for (;;) {
    try {
      // The library's depth is one more than the number of nested collections.
      return { events: parseEvents(text, { maxDepth: MAX_DEPTH + 2 }), text, original };
    } catch (error) {
      if (!(error instanceof YAMLException)) throw error;
      const offset = Math.min(error.mark?.position ?? 0, text.length);
      if (error.reason.includes('maxDepth')) throw tooDeepError(original(offset));
      const repair = repairs.length * text.length < MAX_REPAIR_WORK && findRepair(error, text, written);
      if (!repair || repair.offset === repairs.at(-1)?.offset)
        throw new YamlError(original(offset), `invalid YAML: ${error.reason}`);
      repairs.push(repair);
      text = text.slice(0, repair.offset) + ' '.repeat(repair.spaces) + text.slice(repair.offset);
    }
  }
}

function findRepair(error: YAMLException, text: string, written: string): Repair | undefined {
  const { position = 0, column = 0 } = error.mark ?? {};
  if (/^["'\]}|>+-]#/.test(text.slice(position - 1, position + 1))) return { offset: position, spaces: 1 };
  if (error.reason !== 'deficient indentation' || position >= text.length) return undefined;
  const deepest = (written.match(/^[ -]+/gm) ?? []).reduce((max, { length }) => Math.max(max, length), 0);
  return { offset: position - column, spaces: Math.min(deepest, 4 * MAX_DEPTH) + 1 };
}
