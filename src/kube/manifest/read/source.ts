import type { Diagnostic, Position, DiagnosticDetails } from '../finding.ts';

const EXCERPT_WIDTH = 120;

/** A file's text, which turns offsets into findings. */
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
    // Lines are indexed only as far as they are asked for.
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
