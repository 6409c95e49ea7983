import type { Finding } from '../finding.ts';

const STYLES = { error: '1;31', warning: '1;33', place: '1', frame: '2', hint: '36' };

/** Users' text must neither drive a terminal nor pass for a line of the report. */
const visible = (text: string): string =>
  text.replace(/[\p{Cc}\u202a-\u202e\u2066-\u2069]/gu, (char) => {
    const code = char.charCodeAt(0);
    return code > 0xff ? `\\u${code.toString(16)}` : `\\x${code.toString(16).padStart(2, '0')}`;
  });

/** Findings for people: each with its line, a caret and a hint. The result is safe to write to a terminal. */
export function renderFindings(findings: readonly Finding[], { color = false } = {}): string {
  const paint = (style: keyof typeof STYLES, text: string): string =>
    color ? `\x1b[${STYLES[style]}m${text}\x1b[0m` : text;
  const render = ({ file, line, column, severity, field, message, hint, excerpt }: Finding): string => {
    const place = paint('place', `${visible(file)}${excerpt ? `:${line}:${column}` : ''}:`);
    const lines = [`${place} ${paint(severity, `${severity}:`)} ${visible(field ? `${field}: ${message}` : message)}`];
    if (excerpt) {
      const shown = (text: string): string => (excerpt.column > 1 ? '...' : '') + visible(text.replaceAll('\t', '→'));
      const indent = ' '.repeat(shown(excerpt.text.slice(0, column - excerpt.column)).length);
      const number = String(line).padStart(4);
      lines.push(`${paint('frame', `${number} |`)} ${shown(excerpt.text)}`);
      lines.push(`${paint('frame', `${' '.repeat(number.length)} |`)} ${indent}${paint(severity, '^')}`);
    }
    if (hint) lines.push(`  ${paint('hint', 'hint:')} ${visible(hint)}`);
    return `${lines.join('\n')}\n`;
  };
  return findings.map(render).join('\n');
}
