// Identifies and finds objects in a list of mixed kinds.
import type { StoredPv, StoredPvc } from '../../../controllers/volume/context.ts';
import { isReservedFor } from '../../../controllers/volume/matching.ts';
import type { CustomResourceDefinition } from '../../../kube/types/apiextensions.ts';
import type { RoleBinding } from '../../../kube/types/auth.ts';
import { isPodTerminal, type Pod } from '../../../kube/types/core.ts';
import { withGroup } from '../../../kube/types/group-version.ts';
import {
  clusterScopedType,
  controllerOf,
  type KubeObject,
  type ResourceType,
  type Stored,
} from '../../../kube/types/meta.ts';

export const CRD_TYPE = clusterScopedType<CustomResourceDefinition>(
  'apiextensions.k8s.io/v1',
  'CustomResourceDefinition',
);

const POD_CONTROLLERS = ['ReplicaSet.apps', 'StatefulSet.apps', 'DaemonSet.apps', 'ReplicationController', 'Job.batch'];

/** Helm puts this on every object of a release. */
export const RELEASE_NAMESPACE = 'meta.helm.sh/release-namespace';

/** Whether this is one of the roles and bindings that every host has. */
export function isDefaultRbac({ metadata }: KubeObject): boolean {
  return metadata?.labels?.['kubernetes.io/bootstrapping'] === 'rbac-defaults';
}

/** Whether a workload controller replaces this Pod if it is missing. A finished Job's Pod is a result, and isn't replaced. */
export function isReplaceablePod(object: Stored): boolean {
  const controller = groupKindOf(controllerOf(object) ?? {});
  const isResult = controller === 'Job.batch' && isPodTerminal(object as Pod);
  return groupKindOf(object) === 'Pod' && POD_CONTROLLERS.includes(controller) && !isResult;
}

/** The PVC that is bound to the PV, or that soon will be. */
export function findClaim(pvcs: readonly StoredPvc[], pv: StoredPv): StoredPvc | undefined {
  return pvcs.find(
    (pvc) => pvc.spec?.volumeName === pv.metadata.name && (!pv.spec?.claimRef || isReservedFor(pv, pvc)),
  );
}

/** The kind and group without the version, such as `Deployment.apps` or `Pod`. */
export function groupKindOf(object: { apiVersion?: string; kind?: string }): string {
  return withGroup(object.kind ?? '', object);
}

export function isNamespaceOrNode(object: { apiVersion?: string; kind?: string }): boolean {
  return ['Namespace', 'Node'].includes(groupKindOf(object));
}

export function isBinding<T extends KubeObject>(object: T): object is T & Partial<RoleBinding> {
  return /^(Cluster)?RoleBinding\.rbac\.authorization\.k8s\.io$/.test(groupKindOf(object));
}

/** An object's name as kubectl prints it, such as `deployment.apps/web`. */
export function displayName(object: KubeObject): string {
  return `${groupKindOf(object).toLowerCase()}/${object.metadata?.name}`;
}

/** Like `displayName`, with the object's namespace unless the command is about that one alone. */
export function nameIn(command: { readonly namespace?: string }, object: KubeObject): string {
  const { namespace = command.namespace } = object.metadata ?? {};
  return namespace === command.namespace ? displayName(object) : `${displayName(object)} in ${namespace}`;
}

export function filterByType<T>(objects: readonly Stored[], type: ResourceType<T>): Stored<T>[] {
  return objects.filter((object) => groupKindOf(object) === groupKindOf(type)) as Stored<T>[];
}

export function findNamed<T>(
  objects: readonly Stored[],
  type: ResourceType<T>,
  name: string | undefined,
): Stored<T> | undefined {
  return filterByType(objects, type).find(({ metadata }) => metadata.name === name);
}

/** Returns a copy with these annotations changed. An undefined value removes the annotation. */
export function withAnnotations<T extends Stored>(object: T, changes: Record<string, string | undefined>): T {
  const all = Object.entries({ ...object.metadata.annotations, ...changes }).filter(([, value]) => value !== undefined);
  const annotations = all.length > 0 ? Object.fromEntries(all) : undefined;
  return { ...object, metadata: { ...object.metadata, annotations } };
}
