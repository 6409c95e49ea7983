/** The part of a file that holds one document. */
export interface Span {
  start: number;
  end: number;
}

/**
 * Cuts a file into documents before it is parsed, as kubectl does. So a syntax error hides
 * nothing in the other documents, and only one document's events are in memory at a time.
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

/** JSON objects may follow one another with nothing between them, as jq prints them. */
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
