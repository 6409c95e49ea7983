import { escapeControlCharacters } from '../../../base/text.ts';

const GAP = 3;
const MIN_WIDTH = 6;

/** Aligns rows as kubectl's tabwriter does. Columns never narrow between calls, so a watch's rows stay aligned. */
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

export function printTable(rows: readonly (readonly string[])[]): void {
  process.stdout.write(new TabWriter().format(rows));
}

/** Removes line breaks and tabs, so that a cell's text can't pose as another row or column. */
function oneLine(text: string): string {
  return escapeControlCharacters(text.replace(/[\n\r\f].*/s, '...').replaceAll('\t', ' '));
}
