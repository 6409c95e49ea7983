import { ageOf } from '../../../client/age.ts';
import type { KubeObject } from '../../../kube/manifest/kinds.ts';
import type { Column } from './behaviour.ts';

export const NONE = '<none>';

export const NAME: Column<KubeObject> = { name: 'Name', format: 'name', cell: ({ metadata }) => metadata?.name ?? '' };

export const AGE: Column<KubeObject> = { name: 'Age', cell: ({ metadata }) => ageOf(metadata?.creationTimestamp) };

/** Columns that show only with `-o wide`. */
export function wide<T>(...columns: Column<T>[]): Column<T>[] {
  return columns.map((column) => ({ ...column, priority: 1 }));
}
