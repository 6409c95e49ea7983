import { textOf } from '../../../client/jsonpath.ts';
import type { Table } from '../../../kube/types/meta.ts';
import { TabWriter } from './tab-writer.ts';

interface TableOptions {
  readonly wide: boolean;
  readonly headers: boolean;
  readonly withNamespace: boolean;
  /** What goes before each name when several kinds are listed, such as `pod/`. */
  readonly namePrefix: string;
  readonly labelColumns: readonly string[];
  readonly showLabels: boolean;
}

/** Prints the Tables that the API server returns for one kind, under a single header line. */
export class TablePrinter {
  readonly #options: TableOptions;
  readonly #writer = new TabWriter();
  #definitions: Table['columnDefinitions'] = null;
  #hasPrinted = false;

  constructor(options: TableOptions) {
    this.#options = options;
  }

  /** `event` is the type of a watch event. If it is given, it becomes the first column. */
  format(table: Table, event?: string): string {
    // In a watch, only the first table describes the columns.
    this.#definitions ??= table.columnDefinitions;
    if (table.rows.length === 0) return '';
    const { wide, headers, withNamespace, namePrefix, labelColumns, showLabels } = this.#options;
    const definitions = this.#definitions ?? [];
    const shown = [...definitions.entries()].filter(([, { priority }]) => wide || priority === 0);
    const rows = table.rows.map(({ cells, object }) => {
      const labels = new Map(Object.entries(object?.metadata?.labels ?? {}));
      return [
        ...(event ? [event] : []),
        ...(withNamespace ? [object?.metadata?.namespace ?? ''] : []),
        ...shown.map(([at, { format }]) => (format === 'name' ? namePrefix : '') + textOf(cells[at] ?? '')),
        ...labelColumns.map((key) => labels.get(key) ?? ''),
        ...(showLabels ? [formatLabels(labels)] : []),
      ];
    });
    const names = [
      ...(event ? ['Event'] : []),
      ...(withNamespace ? ['Namespace'] : []),
      ...shown.map(([, { name }]) => name),
      ...labelColumns.map((key) => key.slice(key.lastIndexOf('/') + 1)),
      ...(showLabels ? ['Labels'] : []),
    ];
    if (headers && !this.#hasPrinted) rows.unshift(names.map((name) => name.toUpperCase()));
    this.#hasPrinted = true;
    return this.#writer.format(rows);
  }
}

function formatLabels(labels: ReadonlyMap<string, string>): string {
  const pairs = [...labels].map(([key, value]) => `${key}=${value}`);
  return pairs.sort().join(',') || '<none>';
}
