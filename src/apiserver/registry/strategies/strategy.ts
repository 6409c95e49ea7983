import type { JsonNumber } from '../../../base/json.ts';
import type { Field, FieldError } from '../../../kube/machinery/field.ts';
import type { VersionConverter } from '../../../kube/machinery/managed-fields/versions.ts';
import type { KubeObject } from '../../../kube/types/meta.ts';
import type { Column } from '../../printers/columns.ts';
import type { UserInfo } from '../../authn/user.ts';

export interface Scaling {
  readonly getScale: (object: KubeObject) => { specReplicas: number; statusReplicas: number; selector?: string };
  readonly withReplicas: (object: KubeObject, replicas: number) => KubeObject;
}

export interface Converter extends VersionConverter {
  /** The API version in which objects are written to the store. */
  readonly storageVersion: string;
  /** Prunes and defaults a stored object in the version that it is in. */
  read(stored: KubeObject): KubeObject;
}

/**
 * What is specific to one kind, like a strategy in kube-apiserver. Stored objects are shared and frozen, so each
 * function returns a new object. What the server sets in a new object is in kube/admission/prepare.ts.
 */
export interface Strategy<T extends KubeObject = KubeObject> {
  /** The columns of `kubectl get`, for a kind that has none in printers/, such as a custom resource. */
  readonly columns?: readonly Column<T>[];
  /** The fields that a field selector may use, besides the name and the namespace. */
  readonly selectableFields?: Readonly<Record<string, { read(object: T): string | undefined }['read']>>;
  /** Whether a change of annotations increments `metadata.generation`. */
  readonly generationCountsAnnotations?: boolean;
  /** Whether a deletion with no propagation policy leaves the dependents, as Kubernetes' oldest workloads do. */
  readonly orphansByDefault?: boolean;
  /** Whether a deletion returns the object instead of a Status. */
  readonly returnsDeletedObject?: boolean;
  /**
   * Subresources that update a part of the object, other than `scale`. Each copies its part from `sent`. `status` needs
   * an entry only if it has rules of its own.
   */
  readonly subresources?: Readonly<Record<string, { take(stored: T, sent: T): T }['take']>>;

  /** Set if the kind has a `scale` subresource. */
  readonly scaling?: Scaling;

  /** Set if the kind's CRD has a conversion webhook. */
  readonly converter?: Converter;
  /** Converts a stored object to this version. */
  fromStorage?(stored: T): T;
  /** Converts to the storage version. Needed only if this version has different fields. */
  toStorage?(object: T, stored: T | undefined): T;
  /** Runs before a new object is validated, to set what only this server knows, such as who sent it. */
  prepareForCreate?(object: T, user: UserInfo): T;
  /** Whether a stored object only stands in until a client creates one of its name, which then replaces it. */
  isPlaceholder?(object: T): boolean;
  /** Runs before an update is validated, typically to restore fields that only a subresource may change. */
  prepareForUpdate?(object: T, old: T): T;
  /**
   * Fills in values that must be unique within the kind, such as a cluster IP, in place. Reports conflicts on the
   * Field.
   */
  allocate?(object: Field<T>, others: readonly T[], old: T | undefined): void;
  /** Finds errors in an object that Kubernetes' own validation would accept. */
  validate?(object: T, old: T | undefined): FieldError[];
  /** Runs only if the object is otherwise valid, so it may rely on the types in a custom resource's schema. */
  validateFurther?(object: T): FieldError[];
  /** Finds mistyped names that would make a valid object silently do nothing. `fieldValidation=Ignore` skips this. */
  findTypos?(object: T): FieldError[];
  /** Warnings for the client. Entries that are false or undefined are skipped. */
  warnings?(object: T): (string | false | undefined)[];

  /** How many seconds a deleted object stays. The default is zero. */
  gracePeriod?(object: T, requested: JsonNumber | undefined): JsonNumber;
  /** Runs when an object has been marked as deleted. */
  prepareForDelete?(object: T): T;
  /** Whether a deleted object must stay for finalizers outside `metadata.finalizers`, as a Namespace has. */
  hasSpecFinalizers?(object: T): boolean;
}

/** Strategies by resource, such as `deployments.apps`. */
export type Strategies = Readonly<Record<string, Strategy>>;
