import { isAbsolute } from 'node:path';
import { pathToFileURL } from 'node:url';
import { VERSION } from '../../../base/version.ts';
import type { Finding } from '../finding.ts';

const withHint = ({ message, hint }: Finding): string => (hint ? `${message}. ${hint}` : message);

export function renderJson(findings: readonly Finding[]): string {
  const shown = findings.map((finding) => {
    const { file, line, column, severity, field } = finding;
    return { file, line, column, severity, field, message: withHint(finding) };
  });
  return `${JSON.stringify({ findings: shown }, undefined, 2)}\n`;
}

/** SARIF 2.1.0, which code scanning services read. */
export function renderSarif(findings: readonly Finding[]): string {
  const uriOf = (file: string): string =>
    isAbsolute(file) ? pathToFileURL(file).href : file.split('/').map(encodeURIComponent).join('/');
  const results = findings.map((finding) => ({
    ruleId: finding.rule,
    level: finding.severity,
    message: { text: finding.field ? `${finding.field}: ${withHint(finding)}` : withHint(finding) },
    locations: [
      {
        physicalLocation: {
          artifactLocation: { uri: uriOf(finding.file) },
          region: { startLine: finding.line, startColumn: finding.column },
        },
      },
    ],
  }));
  const rules = [...new Set(findings.map(({ rule }) => rule))].map((id) => ({ id }));
  const run = { tool: { driver: { name: 'lxpod', version: VERSION, rules } }, columnKind: 'utf16CodeUnits', results };
  const log = { $schema: 'https://json.schemastore.org/sarif-2.1.0.json', version: '2.1.0', runs: [run] };
  return `${JSON.stringify(log, undefined, 2)}\n`;
}
