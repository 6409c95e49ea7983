import { getDefinition, definitionNames } from '../../machinery/schema/schema.ts';

const ENTRY = /^(?:[\w@.-]+\s*=\s*)?"((?:[^\\]|\\[\\"]|\\x[\da-fA-F]{2})*)"$/;
const MAX_LINE_LENGTH = 4096;

/** Returns the name of every field of every built-in kind. */
export function defaultDictionary(): string[] {
  return [...new Set(definitionNames().flatMap((name) => Object.keys(getDefinition(name).properties ?? {})))];
}

/** Reads libFuzzer's format: `"token"` or `name="token"` on each line, and `#` before a comment. */
export function parseDictionary(text: string): { tokens: string[]; badLines: number[] } {
  const tokens: string[] = [];
  const badLines: number[] = [];
  for (const [index, written] of text.split(/\r\n|\r|\n/).entries()) {
    const line = written.trim();
    if (line === '' || line.startsWith('#')) continue;
    const [, token] = (line.length <= MAX_LINE_LENGTH && ENTRY.exec(line)) || [];
    if (token === undefined) badLines.push(index + 1);
    else
      tokens.push(
        token.replace(
          /\\([\\"])|(?:\\x..)+/g,
          (run, plain?: string) => plain ?? Buffer.from(run.replaceAll('\\x', ''), 'hex').toString(),
        ),
      );
  }
  return { tokens, badLines };
}
