import { isAbsolute } from 'node:path';
import { pathToFileURL } from 'node:url';
import { VERSION } from '../../../base/version.ts';
import type { Diagnostic } from '../finding.ts';

const withHint = ({ message, hint }: Diagnostic): string => (hint ? `${message}. ${hint}` : message);

export function renderJson(diagnostics: readonly Diagnostic[]): string {
  const shown = diagnostics.map((diagnostic) => {
    const { file, line, column, severity, field } = diagnostic;
    return { file, line, column, severity, field, message: withHint(diagnostic) };
  });
  return `${JSON.stringify({ findings: shown }, undefined, 2)}\n`;
}

/** SARIF 2.1.0, which code scanning services read. */
export function renderSarif(diagnostics: readonly Diagnostic[]): string {
  const uriOf = (file: string): string =>
    isAbsolute(file) ? pathToFileURL(file).href : file.split('/').map(encodeURIComponent).join('/');
  const results = diagnostics.map((diagnostic) => ({
    ruleId: diagnostic.rule,
    level: diagnostic.severity,
    message: { text: diagnostic.field ? `${diagnostic.field}: ${withHint(diagnostic)}` : withHint(diagnostic) },
    locations: [
      {
        physicalLocation: {
          artifactLocation: { uri: uriOf(diagnostic.file) },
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
