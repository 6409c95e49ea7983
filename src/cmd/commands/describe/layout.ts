// The layout of `describe`. A description is a list of rows, and the cells of neighbouring rows are aligned as by
// kubectl's tabwriter.
import type { JsonNumber } from '../../../base/json.ts';
import { escapeControlCharacters } from '../../../base/text.ts';

export type Row = readonly string[];

type Value = string | JsonNumber | boolean | undefined;

const GAP = 2;

/** A label with its values, one per row. Later lines are aligned under the first. */
export function field(label: string, values: Value | readonly Value[], ifNone = '<none>'): Row[] {
  const lines = [values].flat().flatMap((value) => (value === undefined ? [] : String(value).split('\n')));
  return (lines.length > 0 ? lines : [ifNone]).map((line, at) => [at === 0 ? `${label}:` : '', line]);
}

/** Like `field`, but omitted if there is no value. */
export function optional(label: string, value: Value): Row[] {
  return value === undefined || value === '' ? [] : field(label, value);
}

/** A heading with indented rows below it, or with `<none>` beside it if there are none. */
export function section(label: string, rows: readonly Row[]): Row[] {
  return rows.length > 0 ? [[`${label}:`], ...indent(rows)] : [[`${label}:`, '<none>']];
}

export function optionalSection(label: string, rows: readonly Row[]): Row[] {
  return rows.length > 0 ? section(label, rows) : [];
}

export function indent(rows: readonly Row[]): Row[] {
  return rows.map(([first = '', ...rest]) => [`  ${first}`, ...rest]);
}

export const asRow = (text: string): Row => [text];

export function linesOf(text: string): Row[] {
  return text.split('\n').map(asRow);
}

/** A row for each entry, sorted by key. */
export function fields(map: Readonly<Record<string, string>> = {}): Row[] {
  return Object.keys(map)
    .sort()
    .flatMap((key) => field(key, map[key]));
}

/** A section of plain lines, omitted if there are none. */
export function textSection(label: string, lines: readonly string[]): Row[] {
  return optionalSection(label, lines.flatMap(linesOf));
}

/** Rows under underlined column headings. */
export function table(headings: readonly string[], rows: readonly Row[]): Row[] {
  return [headings, headings.map((heading) => '-'.repeat(heading.length)), ...rows];
}

export function pairs(map: Readonly<Record<string, string>> = {}, separator = '='): string[] {
  return Object.keys(map)
    .sort()
    .map((key) => `${key}${separator}${map[key]}`);
}

/** Aligns the rows. Consecutive rows that have a cell after a column share that column's width. */
export function render(description: readonly Row[]): string {
  const rows = description.map((row) => row.map((cell) => escapeControlCharacters(cell).replaceAll('\n', '\\n')));
  for (let column = 0; rows.some((row) => row.length > column + 1); column++) {
    let run: string[][] = [];
    for (const row of [...rows, []]) {
      if (row.length > column + 1) {
        run.push(row);
        continue;
      }
      const width = run.reduce((widest, cells) => Math.max(widest, cells[column]?.length ?? 0), 0) + GAP;
      for (const cells of run) cells[column] = (cells[column] ?? '').padEnd(width);
      run = [];
    }
  }
  return rows.map((row) => `${row.join('').trimEnd()}\n`).join('');
}
