import type { DiagnosticDetails } from './diagnostic.ts';
import type { YamlError } from './yaml-parser.ts';

export const TEMPLATE_HINT = 'Render the template first, as in: helm template CHART | lxpod check -';

type Explanation = Pick<DiagnosticDetails, 'message' | 'hint'> & { offset: number };

/** Looks for the real cause of a syntax error, which is often on an earlier line and simpler to describe. */
export function explainYamlError(error: YamlError, text: string): Explanation {
  const at = (offset: number, message: string, hint?: string): Explanation => ({
    offset,
    message,
    ...(hint && { hint }),
  });
  if (error.rule === 'Limit') return at(error.offset, error.message);

  const lineStart = text.slice(0, error.offset).lastIndexOf('\n') + 1;
  const [line = ''] = text.slice(lineStart).split('\n', 1);
  const soFar = text.slice(0, lineStart + line.length);
  const endOf = (pattern: RegExp, within: string): number | undefined => {
    const match = pattern.exec(within);
    return match ? match.index + match[0].length : undefined;
  };

  const conflict = soFar.search(/^<{7} /m);
  if (conflict >= 0) return at(conflict, 'the file has an unresolved merge conflict');
  const fence = soFar.search(/^```/m);
  if (fence >= 0) return at(fence, 'this is a Markdown code fence, not YAML', 'Remove this line and the closing one.');
  const template = line.includes('{{') ? lineStart + line.indexOf('{{') : endOf(/(?:^ *|[:-] )(?=\{\{)/m, soFar);
  if (template !== undefined) return at(template, 'this is an unrendered Helm or Go template, not YAML', TEMPLATE_HINT);
  const tab = endOf(/^[ -]*(?=\t)/, line);
  if (tab !== undefined) return at(lineStart + tab, 'a tab is used for indentation', 'Indent with spaces only.');
  const wideSpace = endOf(/(?:^ *|:)(?=[\u00a0\u2000-\u200b\u202f\u3000])/m, soFar);
  if (wideSpace !== undefined) {
    return at(wideSpace, 'this is a no-break or other Unicode space', 'Replace it with an ordinary space.');
  }
  if (error.message.includes('null byte')) {
    return at(error.offset, 'the file has a NUL byte, so it is not text in UTF-8', 'Save it as UTF-8.');
  }
  if (/unexpected end|flow collection/.test(error.message) && !text.trimStart().startsWith('{')) {
    const open = soFar.search(/(?<=[:-] +)(?:"[^"\n]*|'[^'\n]*|\[[^\]\n]*|\{[^}\n]*)$/m);
    if (open >= 0) return at(open, error.message, `Check that this ${text[open]} is closed.`);
  }
  const lastTwoLines = soFar.slice(soFar.lastIndexOf('\n', lineStart - 2) + 1);
  if (/^[ -]*[\w./]+:(?=[^\s:/][^:\n]*$)/m.test(lastTwoLines)) {
    return at(error.offset, error.message, 'A key needs a space after its colon: look at this line and the one above.');
  }
  const hint = 'Line this key up with its siblings, or quote a value that has ": " in it.';
  return at(error.offset, error.message, text[error.offset] === ':' ? hint : undefined);
}
