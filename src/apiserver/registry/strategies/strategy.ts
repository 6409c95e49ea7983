import type { JsonNumber } from '../../../base/json.ts';
import { ageOf } from '../../../client/age.ts';
import type { Field, FieldError } from '../../../kube/machinery/field.ts';
import type { KubeObject, TableColumn } from '../../../kube/types/meta.ts';

export interface Column<T> extends Partial<TableColumn> {
  readonly name: string;
  cell(object: T): string | JsonNumber | boolean | null;
}

export interface Scaling {
  getScale(object: KubeObject): { specReplicas: number; statusReplicas: number; selector?: string };
  withReplicas(object: KubeObject, replicas: number): KubeObject;
}

/** What sets a kind apart from the rest. Objects are shared and frozen, so each function returns a new one. */
export interface Strategy<T extends KubeObject = KubeObject> {
  /** Without them, a table has the name and the age. */
  readonly columns?: readonly Column<T>[];
  /** What field selectors may name, beside the name and the namespace. */
  readonly selectableFields?: Readonly<Record<string, { read(object: T): string | undefined }['read']>>;
  /** Whether `metadata.generation` counts the changes to the annotations too, which a write of the status may then make. */
  readonly generationCountsAnnotations?: boolean;
  /** Whether a deletion answers with the object, rather than with a Status. */
  readonly returnsDeletedObject?: boolean;
  /** The subresources, beside `status`, that change a part of the object: each takes its part from `sent`. */
  readonly subresources?: Readonly<Record<string, { take(stored: T, sent: T): T }['take']>>;

  /** How the `scale` subresource reads and changes an object. Without it, as it does a Deployment. */
  readonly scaling?: Scaling;

  /** A stored object as this version of its kind shows it. */
  fromStorage?(stored: T): T;
  /** The reverse, for a version whose fields differ from the stored ones. */
  toStorage?(object: T, stored: T | undefined): T;
  /** Restores what only a subresource may change. */
  prepareForUpdate?(object: T, old: T): T;
  /** Gives a copy of the object what no other of its kind may have, such as an address, or reports why it can't. */
  allocate?(object: Field<T>, others: readonly T[], old: T | undefined): void;
  /** What is wrong here, although Kubernetes would accept it. */
  validate?(object: T, old: T | undefined): FieldError[];
  /** Mistyped names in a valid object, by which it would silently do nothing. `fieldValidation=Ignore` lets them pass. */
  findTypos?(object: T): FieldError[];
  warnings?(object: T): string[];

  /** For how many seconds a deleted object stays. Without it, for none. */
  gracePeriod?(object: T, requested: JsonNumber | undefined): JsonNumber;
  /** Changes an object that has just been marked as deleted. */
  prepareForDelete?(object: T): T;
  /** Whether something other than `metadata.finalizers` keeps a deleted object. */
  hasSpecFinalizers?(object: T): boolean;
}

export const NONE = '<none>';

export const NAME: Column<KubeObject> = { name: 'Name', format: 'name', cell: ({ metadata }) => metadata?.name ?? '' };

export const AGE: Column<KubeObject> = { name: 'Age', cell: ({ metadata }) => ageOf(metadata?.creationTimestamp) };

/** Columns that show only with `-o wide`. */
export function wide<T>(...columns: Column<T>[]): Column<T>[] {
  return columns.map((column) => ({ ...column, priority: 1 }));
}
