// JMESPath's string and regular expression functions, and the conversions between strings and values.
import { randomInt } from 'node:crypto';
import type { Matcher, RE2JS } from 're2js';
import RandExp from 'randexp';
import {
  formatValue,
  fromDecimal,
  getOwn,
  isNumber,
  type JsonNumber,
  sortKeys,
  stringifyJson,
} from '../../../base/json.ts';
import { MAX_ALIAS_EXPANSION } from '../../machinery/limits.ts';
import { compilePattern } from '../../machinery/re2.ts';
import { parseDocument } from '../../manifest/yaml-parser.ts';
import { ValueBuilder } from '../../manifest/yaml-values.ts';
import { checkTextLength } from '../engine/limits.ts';
import { matchesWildcard } from '../engine/wildcard.ts';
import { define, type FunctionContext, type Functions } from './signature.ts';

/** Parses YAML that is embedded in a string, by the same rules as a manifest. */
export function parseYamlText(text: string): unknown {
  if (text.trim() === '') return null;
  return new ValueBuilder(parseDocument(text), { budget: { characters: MAX_ALIAS_EXPANSION + text.length } }).build();
}

/** Returns a string unchanged, and any other value as JSON with sorted keys, as Go serializes it. */
export function toText(value: unknown): string {
  return typeof value === 'string' ? value : (stringifyJson(sortKeys(value)) ?? 'null');
}

/** Parses a decimal number. Unlike `Number()`, it rejects an empty string, spaces and hexadecimal. */
export function parseNumber(text: string): JsonNumber | undefined {
  return /^[+-]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][+-]?\d+)?$/.test(text) ? fromDecimal(text) : undefined;
}

const TWO = ['string', 'string'] as const;
const REGEX_REPLACE = ['string', 'string or number', 'string or number'] as const;

export const STRING_FUNCTIONS: Functions = {
  to_string: define(['any'], ([value]) => toText(value)),
  to_number: define(['any'], ([value]) => {
    if (typeof value === 'string') return parseNumber(value);
    return isNumber(value) ? value : null;
  }),
  join: define(['string', 'array'], ([separator, parts]) => {
    if (!parts.every((part) => typeof part === 'string')) throw new Error('it joins only strings');
    return join(parts, separator);
  }),
  compare: define(TWO, ([a, b]) => Buffer.compare(Buffer.from(a), Buffer.from(b))),
  equal_fold: define(TWO, ([a, b]) => a.toLowerCase() === b.toLowerCase()),
  to_upper: define(['string'], ([text]) => text.toUpperCase()),
  to_lower: define(['string'], ([text]) => text.toLowerCase()),
  trim: define(TWO, ([text, cutset]) => {
    const [characters, cut] = [Array.from(text), new Set(cutset)];
    const isKept = (character: string): boolean => !cut.has(character);
    return characters.slice(characters.findIndex(isKept), characters.findLastIndex(isKept) + 1).join('');
  }),
  trim_prefix: define(TWO, ([text, prefix]) => (text.startsWith(prefix) ? text.slice(prefix.length) : text)),
  truncate: define(['string', 'number'], ([text, length]) =>
    Array.from(text)
      .slice(0, Math.max(Number(length), 0))
      .join(''),
  ),
  split: define(TWO, ([text, separator]) => (separator ? text.split(separator) : Array.from(text))),
  replace: define([...TWO, 'string', 'number'], ([text, old, replacement, count]) =>
    replace(text, { old, fresh: replacement, count: Number(count) }),
  ),
  replace_all: define([...TWO, 'string'], ([text, old, replacement]) =>
    replace(text, { old, fresh: replacement, count: -1 }),
  ),
  pattern_match: define(['string', 'string or number'], ([pattern, text]) => matchesWildcard(pattern, String(text))),
  regex_match: define(['string', 'string or number'], ([regex, text], context) =>
    createMatcher(regex, String(text), context).find(),
  ),
  regex_replace_all: define(REGEX_REPLACE, ([regex, text, template], context) =>
    replaceMatches({ regex, text: String(text), context }, (match) => expand(String(template), match)),
  ),
  regex_replace_all_literal: define(REGEX_REPLACE, ([regex, text, replacement], context) =>
    replaceMatches({ regex, text: String(text), context }, () => String(replacement)),
  ),
  random: define(['string'], ([regex]) => randomText(regex)),
};

/** Returns a random string that matches a regular expression. */
export function randomText(regex: string): string {
  if (regex === '') throw new Error('the pattern is empty');
  // Compiling with RE2 limits counted repetitions. `max` limits the open-ended ones, however deeply they nest.
  compileRegex(regex);
  const generator = new RandExp(regex);
  generator.max = (regex.match(/[*+]|,\}/g)?.length ?? 0) > 3 ? 0 : 10;
  generator.randInt = (least, most) => randomInt(least, most + 1);
  return generator.gen();
}

function join(parts: readonly string[], separator: string): string {
  checkTextLength(parts.reduce((length, part) => length + part.length + separator.length, 0));
  return parts.join(separator);
}

/** A negative count replaces all occurrences. */
function replace(
  text: string,
  { old, fresh: replacement, count }: { old: string; fresh: string; count: number },
): string {
  const parts = old ? text.split(old) : ['', ...Array.from(text), ''];
  const changed = count < 0 ? parts.length : Math.trunc(count) + 1;
  return [join(parts.slice(0, changed), replacement), ...parts.slice(changed)].join(old);
}

function compileRegex(source: string): RE2JS {
  const regex = compilePattern(source);
  if (!regex) throw new Error(`${formatValue(source)} is not a regular expression in RE2's syntax`);
  return regex;
}

function createMatcher(source: string, text: string, { budget }: FunctionContext): Matcher {
  // The worst-case cost is the length of the text times that of the pattern.
  budget.spend((text.length * source.length) / 64);
  return compileRegex(source).matcher(text);
}

function replaceMatches(
  { regex, text, context }: { regex: string; text: string; context: FunctionContext },
  replacement: (match: Matcher) => string,
): string {
  const match = createMatcher(regex, text, context);
  let [result, done, first] = ['', 0, true];
  while (match.find()) {
    context.budget.spend(10);
    // Go skips an empty match directly after another match.
    if (first || match.end() > done) result += text.slice(done, match.start()) + replacement(match);
    checkTextLength(result.length);
    [done, first] = [match.end(), false];
  }
  return result + text.slice(done);
}

/** Expands `$1`, `${1}` and `${name}`. As in Go, `$1x` is the group named `1x`, and a missing group is empty. */
function expand(template: string, match: Matcher): string {
  return template.replace(/\$(?:\$|\{(\w+)\}|(\w+))/g, (_all, braced?: string, bare?: string) => {
    const name = braced ?? bare;
    if (name === undefined) return '$';
    const group = /^\d+$/.test(name)
      ? Number(name)
      : getOwn(match.pattern().namedGroups() as Record<string, number>, name);
    return group !== undefined && group <= match.groupCount() ? (match.group(group) ?? '') : '';
  });
}
