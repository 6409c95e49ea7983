/** A position in a file. Lines and columns count from 1. */
export interface Position {
  line: number;
  column: number;
}

/** An error or a warning about a manifest, with its position. */
export interface Diagnostic extends Position {
  file: string;
  /** An error is something that the API server would reject. */
  severity: 'error' | 'warning';
  /** The field's name as the API server reports it, or empty if the diagnostic is about the file's text. */
  field: string;
  message: string;
  hint?: string;
  /** The class of the diagnostic: a `FieldErrorType`, `Syntax`, `Limit`, `Unreadable` or a warning's name. */
  rule: string;
  /** The text of the line. For a long line, it is the part that starts at `column`. */
  excerpt?: { text: string; column: number };
}

/** A diagnostic without its position. */
export type DiagnosticDetails = Omit<Diagnostic, 'file' | 'line' | 'column' | 'excerpt'>;

/** Returns a diagnostic about a file as a whole. */
export function fileDiagnostic(file: string, details: Omit<DiagnosticDetails, 'field'>): Diagnostic {
  return { file, line: 1, column: 1, field: '', ...details };
}

/** Returns the error for a file that lacks what it was given for, such as a policy file with no policy. */
export function emptyFileDiagnostic(file: string, message: string): Diagnostic {
  return fileDiagnostic(file, { severity: 'error', rule: 'Empty', message });
}

export function hasErrors(diagnostics: readonly Diagnostic[]): boolean {
  return diagnostics.some(({ severity }) => severity === 'error');
}

const EXCERPT_WIDTH = 120;

/** A file's text. It converts offsets to positions and diagnostics. */
export class SourceFile {
  readonly file: string;
  readonly text: string;
  private lineStarts: number[] | undefined;

  constructor(file: string, text: string) {
    this.file = file;
    this.text = text.startsWith('\uFEFF') ? text.slice(1) : text;
  }

  position(offset: number): Position {
    const starts = (this.lineStarts ??= [0]);
    // Lines are indexed lazily, only as far as `offset`.
    const breaks = /\r\n?|\n/g;
    breaks.lastIndex = starts.at(-1) ?? 0;
    while ((starts.at(-1) ?? 0) <= offset) starts.push(breaks.test(this.text) ? breaks.lastIndex : Infinity);
    let [low, high] = [0, starts.length - 1];
    while (high - low > 1) {
      const middle = (low + high) >> 1;
      if ((starts[middle] ?? 0) <= offset) low = middle;
      else high = middle;
    }
    return { line: low + 1, column: offset - (starts[low] ?? 0) + 1 };
  }

  diagnostic(offset: number, details: DiagnosticDetails): Diagnostic {
    const { line, column } = this.position(offset);
    const first = column > EXCERPT_WIDTH - 20 ? column - EXCERPT_WIDTH / 2 : 1;
    const start = offset - column + first;
    const [text = ''] = this.text.slice(start, start + EXCERPT_WIDTH).split(/[\r\n]/, 1);
    return { file: this.file, line, column, ...details, excerpt: { text, column: first } };
  }
}
