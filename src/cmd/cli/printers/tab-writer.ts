import { escapeControlCharacters } from '../../../base/text.ts';

const GAP = 3;
const MIN_WIDTH = 6;

/** Lays rows out as kubectl does. Columns never narrow between calls, so the later rows of a watch stay in line. */
export class TabWriter {
  readonly #widths: number[] = [];

  format(rows: readonly (readonly string[])[]): string {
    const cells = rows.map((row) => row.map(oneLine));
    for (const row of cells) {
      for (const [at, cell] of row.entries())
        this.#widths[at] = Math.max(this.#widths[at] ?? MIN_WIDTH, cell.length + GAP);
    }
    const pad = (cell: string, at: number, row: string[]): string =>
      at < row.length - 1 ? cell.padEnd(this.#widths[at] ?? 0) : cell;
    return cells.map((row) => `${row.map(pad).join('')}\n`).join('');
  }
}

/** A cell can't pass for a further row or column. */
function oneLine(text: string): string {
  return escapeControlCharacters(text.replace(/[\n\r\f].*/s, '...').replaceAll('\t', ' '));
}
