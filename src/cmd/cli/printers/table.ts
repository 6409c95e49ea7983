import { textOf } from '../../../client/jsonpath.ts';
import type { Table } from '../../../kube/types/meta.ts';
import { TabWriter } from './tab-writer.ts';

export interface TableOptions {
  readonly wide: boolean;
  readonly headers: boolean;
  readonly withNamespace: boolean;
  /** Such as `pod/`, where several kinds are listed. */
  readonly namePrefix: string;
  readonly labelColumns: readonly string[];
  readonly showLabels: boolean;
}

/** Prints the tables that the server makes for one kind, under one line of headers. */
export class TablePrinter {
  readonly #options: TableOptions;
  readonly #writer = new TabWriter();
  #definitions: Table['columnDefinitions'] = null;
  #hasPrinted = false;

  constructor(options: TableOptions) {
    this.#options = options;
  }

  /** `event`, the type of a watch's event, gets the first column. */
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
        ...(showLabels
          ? [
              [...labels]
                .map(([key, value]) => `${key}=${value}`)
                .sort()
                .join(',') || '<none>',
            ]
          : []),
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
