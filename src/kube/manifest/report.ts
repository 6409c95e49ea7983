import { isAbsolute } from 'node:path';
import { pathToFileURL } from 'node:url';
import { VERSION } from '../../base/version.ts';
import type { Diagnostic } from './diagnostic.ts';

const STYLES = { error: '1;31', warning: '1;33', place: '1', frame: '2', hint: '36' };

/** Escapes text from a manifest, so that it can neither control a terminal nor pose as a line of the report. */
const escapeForTerminal = (text: string): string =>
  text.replace(/[\p{Cc}\u202a-\u202e\u2066-\u2069]/gu, (char) => {
    const code = char.charCodeAt(0);
    return code > 0xff ? `\\u${code.toString(16)}` : `\\x${code.toString(16).padStart(2, '0')}`;
  });

/** Renders diagnostics for people, each with its source line, a caret and a hint. It is safe for a terminal. */
export function renderDiagnostics(diagnostics: readonly Diagnostic[], { color = false } = {}): string {
  const paint = (style: keyof typeof STYLES, text: string): string =>
    color ? `\x1b[${STYLES[style]}m${text}\x1b[0m` : text;
  const render = ({ file, line, column, severity, field, message, hint, excerpt }: Diagnostic): string => {
    const place = paint('place', `${escapeForTerminal(file)}${excerpt ? `:${line}:${column}` : ''}:`);
    const text = escapeForTerminal(field ? `${field}: ${message}` : message);
    const lines = [`${place} ${paint(severity, `${severity}:`)} ${text}`];
    if (excerpt) {
      const shown = (part: string): string =>
        (excerpt.column > 1 ? '...' : '') + escapeForTerminal(part.replaceAll('\t', '→'));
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

const withHint = ({ message, hint }: Diagnostic): string => (hint ? `${message}. ${hint}` : message);

export function renderJson(diagnostics: readonly Diagnostic[]): string {
  const shown = diagnostics.map((diagnostic) => {
    const { file, line, column, severity, field } = diagnostic;
    return { file, line, column, severity, field, message: withHint(diagnostic) };
  });
  return `${JSON.stringify({ findings: shown }, undefined, 2)}\n`;
}

/** Renders SARIF 2.1.0, which code scanning services read. */
export function renderSarif(diagnostics: readonly Diagnostic[]): string {
  const toUri = (file: string): string =>
    isAbsolute(file) ? pathToFileURL(file).href : file.split('/').map(encodeURIComponent).join('/');
  const results = diagnostics.map((diagnostic) => ({
    ruleId: diagnostic.rule,
    level: diagnostic.severity,
    message: { text: diagnostic.field ? `${diagnostic.field}: ${withHint(diagnostic)}` : withHint(diagnostic) },
    locations: [
      {
        physicalLocation: {
          artifactLocation: { uri: toUri(diagnostic.file) },
          region: { startLine: diagnostic.line, startColumn: diagnostic.column },
        },
      },
    ],
  }));
  const rules = [...new Set(diagnostics.map(({ rule }) => rule))].map((id) => ({ id }));
  const run = { tool: { driver: { name: 'lxpod', version: VERSION, rules } }, columnKind: 'utf16CodeUnits', results };
  const log = { $schema: 'https://json.schemastore.org/sarif-2.1.0.json', version: '2.1.0', runs: [run] };
  return `${JSON.stringify(log, undefined, 2)}\n`;
}
