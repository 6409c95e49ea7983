import { escapeControlCharacters } from '../../../base/text.ts';
import type { Diagnostic } from '../../../kube/manifest/diagnostic.ts';
import { renderDiagnostics } from '../../../kube/manifest/report.ts';

/** Formats a report line. Text from users' files can neither send terminal escapes nor fake a further line. */
export function oneLine(text: string): string {
  return `${escapeControlCharacters(text.replace(/\s*\n\s*/g, ' '))}\n`;
}

export function printDiagnostics(
  diagnostics: readonly Diagnostic[],
  stream: NodeJS.WriteStream = process.stderr,
): void {
  stream.write(renderDiagnostics(diagnostics, { color: stream.isTTY && stream.hasColors() }));
}
