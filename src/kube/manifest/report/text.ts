import type { Diagnostic } from '../finding.ts';

const STYLES = { error: '1;31', warning: '1;33', place: '1', frame: '2', hint: '36' };

/** Users' text must neither drive a terminal nor pass for a line of the report. */
const escapeForTerminal = (text: string): string =>
  text.replace(/[\p{Cc}\u202a-\u202e\u2066-\u2069]/gu, (char) => {
    const code = char.charCodeAt(0);
    return code > 0xff ? `\\u${code.toString(16)}` : `\\x${code.toString(16).padStart(2, '0')}`;
  });

/** Findings for people: each with its line, a caret and a hint. The result is safe to write to a terminal. */
export function renderDiagnostics(diagnostics: readonly Diagnostic[], { color = false } = {}): string {
  const paint = (style: keyof typeof STYLES, text: string): string =>
    color ? `\x1b[${STYLES[style]}m${text}\x1b[0m` : text;
  const render = ({ file, line, column, severity, field, message, hint, excerpt }: Diagnostic): string => {
    const place = paint('place', `${escapeForTerminal(file)}${excerpt ? `:${line}:${column}` : ''}:`);
    const lines = [
      `${place} ${paint(severity, `${severity}:`)} ${escapeForTerminal(field ? `${field}: ${message}` : message)}`,
    ];
    if (excerpt) {
      const shown = (text: string): string =>
        (excerpt.column > 1 ? '...' : '') + escapeForTerminal(text.replaceAll('\t', '→'));
      const indent = ' '.repeat(shown(excerpt.text.slice(0, column - excerpt.column)).length);
      const number = String(line).padStart(4);
      lines.push(`${paint('frame', `${number} |`)} ${shown(excerpt.text)}`);
      lines.push(`${paint('frame', `${' '.repeat(number.length)} |`)} ${indent}${paint(severity, '^')}`);
    }
    if (hint) lines.push(`  ${paint('hint', 'hint:')} ${escapeForTerminal(hint)}`);
    return `${lines.join('\n')}\n`;
  };
  return diagnostics.map(render).join('\n');
}
