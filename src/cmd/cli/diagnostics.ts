import { LxpodError } from '../../base/errors.ts';
import { pluralize } from '../../base/text.ts';
import type { Diagnostic } from '../../kube/manifest/diagnostic.ts';
import { renderDiagnostics } from '../../kube/manifest/report.ts';

export function printDiagnostics(list: readonly Diagnostic[], stream: NodeJS.WriteStream = process.stderr): void {
  if (list.length > 0) stream.write(renderDiagnostics(list, { color: stream.isTTY && stream.hasColors() }));
}

/** Prints the diagnostics, and throws if one of them is an error. */
export function reportDiagnostics(diagnostics: readonly Diagnostic[]): void {
  printDiagnostics(diagnostics);
  const errors = diagnostics.filter(({ severity }) => severity === 'error').length;
  if (errors > 0)
    throw new LxpodError('invalid', `${pluralize(errors, 'error')} in the manifests; nothing was changed`);
}
