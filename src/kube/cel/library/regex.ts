// Regular expression functions. They use RE2, so no input makes them slow.
import type { Matcher } from 're2js';
import { formatValue } from '../../../base/json.ts';
import { compilePattern } from '../../machinery/re2.ts';
import type { Library } from '../interpreter/dispatcher.ts';
import { charge, chargeText } from '../types/cost.ts';
import { fail, toOptional, type Value } from '../types/values.ts';

const MAX_PATTERN_LENGTH = 10_000;

function createMatcher(text: string, source: string): Matcher {
  if (source.length > MAX_PATTERN_LENGTH)
    fail(`a regular expression may have ${MAX_PATTERN_LENGTH} characters at most`);
  const pattern = compilePattern(source) ?? fail(`${formatValue(source)} is not a valid RE2 regular expression`);
  // In the worst case, RE2 runs every instruction at every character. The constant pays for compiling the pattern.
  charge(pattern.programSize() * (text.length / 8 + 10));
  return pattern.matcher(text);
}

function eachMatch<T>(matcher: Matcher, limit: bigint, read: () => T): T[] {
  const results: T[] = [];
  while ((limit < 0n || results.length < limit) && matcher.find()) {
    charge(50);
    results.push(read());
  }
  return results;
}

const matches = (text: string, source: string): Value => createMatcher(text, source).find();

function findAll(text: string, source: string, limit = -1n): string[] {
  const matcher = createMatcher(text, source);
  return eachMatch(matcher, limit, () => matcher.group() ?? '');
}

/** Returns each match, or the text of its capturing group if the pattern has one. */
function extract(text: string, source: string, limit: bigint): string[] {
  const matcher = createMatcher(text, source);
  const group = matcher.groupCount();
  if (group > 1) fail(`${formatValue(source)} has more than one capturing group`);
  return eachMatch(matcher, limit, () => matcher.group(group) ?? '').filter((found) => group === 0 || found !== '');
}

function replace(text: string, source: string, replacement: string, limit = -1n): Value {
  const matcher = createMatcher(text, source);
  const expand = (escape: string, next: string): string => {
    if (next === '\\') return next;
    if (!/\d/.test(next) || Number(next) > matcher.groupCount()) fail(`invalid replacement: ${escape} names no group`);
    const group = matcher.group(Number(next)) ?? '';
    chargeText(group.length);
    return group;
  };
  let end = 0;
  const parts = eachMatch(matcher, limit, () => {
    chargeText(replacement.length);
    const before = text.slice(end, matcher.start());
    end = matcher.end();
    return before + replacement.replace(/\\(.?)/gs, expand);
  });
  return parts.join('') + text.slice(end);
}

export const REGEX: Library = {
  'matches(string, string)': matches,
  'string#matches(string)': matches,
  'string#find(string)': (text: string, source: string) => findAll(text, source, 1n)[0] ?? '',
  'string#findAll(string)': findAll,
  'string#findAll(string, int)': findAll,
  'regex.extract(string, string)': (text: string, source: string) => toOptional(extract(text, source, 1n)[0]),
  'regex.extractAll(string, string)': (text: string, source: string) => extract(text, source, -1n),
  'regex.replace(string, string, string)': replace,
  'regex.replace(string, string, string, int)': replace,
};
