import { createRequire } from 'node:module';
import type { RE2JS } from 're2js';

const compiled = new Map<string, RE2JS | undefined>();
const MAX_CACHED = 1000;

/**
 * Compiles a regular expression as Go does, or returns `undefined` if it is invalid. Go's RE2 syntax differs from
 * JavaScript's, and matches in linear time. The library is loaded on first use, because few checks need it.
 */
export function compilePattern(source: string): RE2JS | undefined {
  if (!compiled.has(source)) {
    if (compiled.size >= MAX_CACHED) compiled.clear();
    const library = createRequire(import.meta.url)('re2js') as typeof import('re2js');
    try {
      compiled.set(source, library.RE2JS.compile(source));
    } catch {
      compiled.set(source, undefined);
    }
  }
  return compiled.get(source);
}
