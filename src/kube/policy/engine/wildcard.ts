export const hasWildcard = (text: string): boolean => text.includes('*') || text.includes('?');

/** Kyverno's wildcards: `*` matches any string and `?` matches one character. There is no escape. */
export function matchesWildcard(pattern: string, text: string): boolean {
  if (!hasWildcard(pattern)) return pattern === text;
  let [inPattern, inText, star, resume] = [0, 0, -1, 0];
  while (inText < text.length) {
    const wanted = pattern[inPattern];
    if (wanted === '*') {
      star = ++inPattern;
      resume = inText;
      if (star === pattern.length) return true;
    } else if (wanted === '?' || wanted === text[inText]) {
      inPattern++;
      inText += wanted === '?' && (text.codePointAt(inText) ?? 0) > 0xffff ? 2 : 1;
    } else if (star < 0) return false;
    else {
      // Backtrack to the last star only. That is sufficient, and no input can make it exponential.
      inPattern = star;
      inText = ++resume;
    }
  }
  while (pattern[inPattern] === '*') inPattern++;
  return inPattern === pattern.length;
}

export function matchesAny(patterns: readonly string[], text: string): boolean {
  return patterns.some((pattern) => matchesWildcard(pattern, text));
}
