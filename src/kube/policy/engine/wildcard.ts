export const hasWildcard = (text: string): boolean => text.includes('*') || text.includes('?');

/** `*` stands for any text and `?` for one character. Nothing escapes them. */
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
      // Only the last star ever needs to take more, so no text makes this exponential.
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
