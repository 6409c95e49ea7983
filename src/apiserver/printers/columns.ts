import type { JsonNumber } from '../../base/json.ts';
import { ageOf } from '../../client/age.ts';
import type { KubeObject, Labels, TableColumn } from '../../kube/types/meta.ts';

export interface Column<T> extends Partial<TableColumn> {
  readonly name: string;
  /** Must not rely on required fields, as a kind that is only stored isn't validated. */
  cell(object: T): string | JsonNumber | boolean | null;
}

export type Columns<T = KubeObject> = readonly Column<T>[];

/** Columns by resource, such as `deployments.apps`. */
export type Printers = Readonly<Record<string, Columns>>;

export const NONE = '<none>';
export const UNSET = '<unset>';
export const UNKNOWN = '<unknown>';

export const NAME: Column<KubeObject> = { name: 'Name', format: 'name', cell: ({ metadata }) => metadata?.name ?? '' };

export const AGE: Column<KubeObject> = { name: 'Age', cell: ({ metadata }) => ageOf(metadata?.creationTimestamp) };

/** Marks columns that are shown only with `-o wide`. */
export function wide<T>(...columns: Column<T>[]): Column<T>[] {
  return columns.map((column) => ({ ...column, priority: 1 }));
}

export function integerColumn<T>(name: string, read: (object: T) => JsonNumber | undefined): Column<T> {
  return { name, type: 'integer', cell: (object) => read(object) ?? 0 };
}

export function booleanColumn<T>(name: string, read: (object: T) => boolean | undefined): Column<T> {
  return { name, type: 'boolean', cell: (object) => read(object) ?? false };
}

/** Lists the first few items, and counts the rest. */
export function abbreviate(items: readonly (string | number)[], { max = 3, separator = ',' } = {}): string {
  return items.slice(0, max).join(separator) + (items.length > max ? ` + ${items.length - max} more...` : '');
}

export function formatLabels(labels: Labels = {}): string {
  const pairs = Object.entries(labels).map(([key, value]) => `${key}=${value}`);
  return pairs.sort().join(',') || NONE;
}
