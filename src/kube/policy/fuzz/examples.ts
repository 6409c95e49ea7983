// Texts that a constant in a policy may stand for.
import RandExp from 'randexp';

const LIKE_A_REGEX = /^\^|\$$|\.[*+]|\\[bdsw.]|\[.*-.*\]/;
const ONLY_A_REGEX = /[\^$\\[(]|\.\+/;

/** Values on both sides of what a pattern, a range or a regular expression describes. `a.*` can be either. */
export function exampleValues(text: string): string[] {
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
  // Counted repeats can nest, and multiply.
  if (/\{\d{3}/.test(pattern) || pattern.split('{').length > 4) return [];
  try {
    return [0, 1].map((choice) => {
      const generator = new RandExp(pattern.replace('(?i)', ''));
      generator.max = 1;
      generator.randInt = (least, most) => (choice ? most : least);
      // These are the first and the last of "any character", and few fields take them.
      return generator.gen().replace(/[ ~]/g, 'x');
    });
  } catch {
    return [pattern];
  }
}
