import RandExp from 'randexp';
import { isNumber, isObject } from '../../../base/json.ts';
import { listAt, valueAt } from '../engine/paths.ts';
import type { AnyObject } from '../engine/types.ts';

/** Policy fields that say nothing about the values which the policy tests. */
const IRRELEVANT = new Set(
  'message messageExpression description operator operations kinds autogen resourceRules failurePolicy validationActions validationFailureAction failureAction patchType'.split(
    ' ',
  ),
);
/** Lists in which `name` names a part of the policy, and not an object. */
const NAMED_PARTS = new Set(['rules', 'context', 'variables', 'matchConditions', 'celPreconditions']);
/** Maps the keys of a policy's `match` to the object fields that they test. */
const SYNONYMS = new Map(
  Object.entries({
    namespaces: 'namespace',
    names: 'name',
    matchLabels: 'labels',
    matchExpressions: 'labels',
    images: 'image',
    imageReferences: 'image',
  }),
);
const LEXEME = /'((?:[^'\\]|\\.)*)'|"((?:[^"\\]|\\.)*)"|([A-Za-z_]\w*)|(-?\d+)/g;
const MAX_LENGTH = 200;
const MAX_CONSTANTS = 500;

/** The names and constants in a policy, with their positions. A constant near a field's name is probably its value. */
export class Vocabulary {
  readonly #words = new Map<string, number[]>();
  readonly #constants = new Map<string, number[]>();
  #position = 0;
  #lastWord = 0;
  #longestList = 0;

  constructor(policy: AnyObject, related: readonly AnyObject[]) {
    for (const { spec, data } of [policy, ...related]) this.#read(spec ?? data);
  }

  get constants(): string[] {
    return [...this.#constants.keys()];
  }

  /** The longest run of consecutive constants, such as a list of allowed values. */
  get longestList(): number {
    return this.#longestList;
  }

  mentions(word: string): boolean {
    return this.#words.has(word);
  }

  /**
   * Returns the constants by distance from a word or another constant, nearest first. Later constants count as nearer
   * than earlier ones.
   */
  near(word: string): string[] {
    const fields = (this.#words.get(word) ?? this.#constants.get(word) ?? [0]).slice(0, 20);
    const gap = (at: number): number =>
      Math.min(...fields.map((field) => (at > field ? at - field : (field - at) * 3 + 2)));
    return [...this.#constants]
      .filter(([constant]) => constant !== word)
      .map(([constant, positions]) => ({ constant, distance: Math.min(...positions.slice(0, 20).map(gap)) }))
      .sort((a, b) => a.distance - b.distance)
      .map(({ constant }) => constant);
  }

  #note(table: Map<string, number[]>, text: string): void {
    if (!table.get(text)?.push(this.#position)) table.set(text, [this.#position]);
  }

  #word(word: string): void {
    this.#lastWord = ++this.#position;
    for (const each of [word, SYNONYMS.get(word) ?? word]) this.#note(this.#words, each);
  }

  #constant(text: string, further: readonly string[] = []): void {
    this.#longestList = Math.max(this.#longestList, ++this.#position - this.#lastWord);
    if (text.length > MAX_LENGTH || this.#constants.size >= MAX_CONSTANTS) return;
    for (const example of [...further, ...exampleValues(text)]) this.#note(this.#constants, example);
  }

  #read(value: unknown, parent = ''): void {
    if (Array.isArray(value)) for (const item of value) this.#read(item, parent);
    else if (isObject(value)) {
      for (const [written, child] of Object.entries(value)) {
        const key = written.replace(/^[=X+<^]?\((.*)\)$/, '$1');
        if (key === 'resourceRules')
          this.#read(
            listAt(child, [])
              .map((rule) => ({ names: valueAt(rule, ['resourceNames']) }))
              .filter(({ names }) => names),
          );
        if (IRRELEVANT.has(key) || (key === 'name' && NAMED_PARTS.has(parent))) continue;
        this.#word(key);
        if (/[./*-]/.test(key) || /labels|annotations|selector|data/i.test(parent)) this.#constant(key);
        this.#read(child, key);
      }
    } else if (typeof value === 'string' || isNumber(value)) this.#text(String(value), parent);
  }

  #text(text: string, parent: string): void {
    const isExpression =
      /\{\{|object\./.test(text) || /^(?:expression|list|jmesPath|patchesJson6902|restrictedField)$/.test(parent);
    if (isExpression) this.#expression(text);
    else this.#constant(text, text === '*' ? [text] : []);
  }

  #expression(text: string): void {
    let [previous, called] = ['', ''];
    const affixes = { starts: '', ends: '' };
    for (const [, single, double, word, number] of text.matchAll(LEXEME)) {
      const literal = (single ?? double)?.replaceAll('\\\\', '\\');
      if (word) {
        this.#word(word);
        // The word after `labels.` is a map key.
        if (/^(?:labels|annotations|data|nodeSelector)$/.test(previous)) this.#constant(word);
        called = /^(starts|ends)(?:With|_with)$/.exec(word)?.[1] ?? called;
      } else if (literal === undefined) this.#constant(number ?? '');
      else {
        for (const part of literal.split('/')) if (/^\w+$/.test(part)) this.#note(this.#words, part);
        // In an expression, `*` and `|` may be literal characters.
        const further = /[*?|&!]/.test(literal) ? [literal] : [];
        if (called === 'starts' || called === 'ends') {
          affixes[called] = literal;
          // A `startsWith` and the latest `endsWith` may test the same string, so try both together.
          further.push(called === 'starts' ? `${literal}x` : `x${literal}`, `${affixes.starts}x${affixes.ends}`);
        }
        this.#constant(literal, further);
        called = '';
      }
      previous = word ?? '';
    }
  }
}

const LIKE_A_REGEX = /^\^|\$$|\.[*+]|\\[bdsw.]|\[.*-.*\]/;
const ONLY_A_REGEX = /[\^$\\[(]|\.\+/;

/**
 * Returns values inside and outside a wildcard pattern, a range or a regular expression. `a.*` is tried as both a
 * pattern and a regular expression.
 */
function exampleValues(text: string): string[] {
  if (!LIKE_A_REGEX.test(text)) return patternExamples(text);
  return ONLY_A_REGEX.test(text) ? regexExamples(text) : [...patternExamples(text), ...regexExamples(text)];
}

function patternExamples(pattern: string): string[] {
  return pattern.split(/[|&]/).flatMap((alternative) => {
    const plain = alternative.trim().replace(/^[!<>]=?\s*/, '');
    const range = /^(\d+)!?-(\d+)$/.exec(plain)?.slice(1) ?? [plain];
    return range.flatMap((each) => {
      const [, digits, unit = ''] = /^(-?\d{1,15})([a-zA-Z]{0,2})$/.exec(each) ?? [];
      if (digits) return [0, 1, -1].map((step) => `${Number(digits) + step}${unit}`);
      return each === '' ? [] : [each.replace(/\?\*|[*?]/g, 'x')];
    });
  });
}

function regexExamples(pattern: string): string[] {
  // Skip patterns with large or many counted repetitions, because nested ones multiply.
  if (/\{\d{3}/.test(pattern) || pattern.split('{').length > 4) return [];
  try {
    return [0, 1].map((choice) => {
      const generator = new RandExp(pattern.replace('(?i)', ''));
      generator.max = 1;
      generator.randInt = (least, most) => (choice ? most : least);
      // Space and `~` are the first and last characters that `.` generates, and few fields accept them.
      return generator.gen().replace(/[ ~]/g, 'x');
    });
  } catch {
    return [pattern];
  }
}
