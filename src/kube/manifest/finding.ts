/** A place in a file. Both count from 1. */
export interface Position {
  line: number;
  column: number;
}

/** Something to tell the author of a manifest. */
export interface Diagnostic extends Position {
  file: string;
  /** An error is what the API server refuses. */
  severity: 'error' | 'warning';
  /** As the API server spells it, or empty if the finding is about the file's text. */
  field: string;
  message: string;
  hint?: string;
  /** What kind of finding it is: a fault's type, `Syntax`, `Limit`, `Unreadable` or a warning's name. */
  rule: string;
  /** The text of the line, or of the part of a long one that starts at `column`. */
  excerpt?: { text: string; column: number };
}

/** What a finding says, apart from where. */
export type DiagnosticDetails = Omit<Diagnostic, 'file' | 'line' | 'column' | 'excerpt'>;

/** About a file that lacks what it was named for. */
export function emptyFileDiagnostic(
  file: string,
  message: string,
  severity: Diagnostic['severity'] = 'error',
): Diagnostic {
  return { file, line: 1, column: 1, severity, rule: 'Empty', field: '', message };
}

export function hasErrors(diagnostics: readonly Diagnostic[]): boolean {
  return diagnostics.some(({ severity }) => severity === 'error');
}
