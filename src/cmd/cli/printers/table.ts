import { LxpodError } from '../../../base/errors.ts';
import { evaluate, parsePath, textOf } from '../../../client/jsonpath.ts';
import { parseQuantity } from '../../../kube/machinery/quantity.ts';
import { qualifiedKind } from '../../../kube/types/group-version.ts';
import type { ResourceType, Table } from '../../../kube/types/meta.ts';
import { TabWriter } from './tab-writer.ts';

export interface TableFlags {
  readonly output?: string;
  readonly headers: boolean;
  readonly allNamespaces?: boolean;
  readonly showKind?: boolean;
  readonly labelColumns?: readonly string[];
  readonly showLabels?: boolean;
}

/** Prints the Tables that the API server returns for one kind, under a single header line. */
export class TablePrinter {
  readonly #type: ResourceType;
  readonly #flags: TableFlags;
  readonly #writer = new TabWriter();
  #definitions: Table['columnDefinitions'] = null;
  #hasPrinted = false;

  constructor(type: ResourceType, flags: TableFlags) {
    this.#type = type;
    this.#flags = flags;
  }

  /** `event` is the type of a watch event. If it is given, it becomes the first column. */
  format(table: Table, event?: string): string {
    // In a watch, only the first table describes the columns.
    this.#definitions ??= table.columnDefinitions;
    if (table.rows.length === 0) return '';
    const { output, headers, allNamespaces, showKind, labelColumns = [], showLabels } = this.#flags;
    const withNamespace = allNamespaces && this.#type.namespaced;
    const namePrefix = showKind ? `${qualifiedKind(this.#type)}/` : '';
    const shown = [...(this.#definitions ?? []).entries()].filter(
      ([, { priority }]) => output === 'wide' || priority === 0,
    );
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

type Sorter = <T>(items: readonly T[], objectOf: (item: T) => unknown) => T[];

/** The sorter for `--sort-by`. Quantities are compared by size, and objects without the field come first. */
export function createSorter(pathText: string | undefined): Sorter {
  if (pathText === undefined) return (items) => [...items];
  const path = parsePath(pathText);
  const compare = (a: unknown, b: unknown): number => {
    if (a == null || b == null) return Number(a != null) - Number(b != null);
    // A bare `m` or `k` is a valid quantity too, but here it is more likely to be a name.
    const [first, second] = [a, b].map(textOf).map((text) => (/\d/.test(text) ? parseQuantity(text) : undefined));
    return first && second
      ? Number(first.nanos - second.nanos)
      : Number(textOf(a) > textOf(b)) - Number(textOf(a) < textOf(b));
  };
  return (items, objectOf) => {
    const keyed = items.map((item) => ({ item, key: evaluate(path, objectOf(item))[0] }));
    if (keyed.length > 0 && keyed.every(({ key }) => key === undefined)) {
      throw new LxpodError('not-found', `couldn't find any field with path "${pathText}" in the list of objects`);
    }
    return keyed.sort((a, b) => compare(a.key, b.key)).map(({ item }) => item);
  };
}
