// What the API server sets in a new object between the mutating and the validating phase of admission: the counterpart of
// kube-apiserver's `rest.BeforeCreate` and of its strategies' `PrepareForCreate`.
//
// This directory is below the API server so that the policy commands can run the same code, and show policies the same object.
import { randomInt, randomUUID } from 'node:crypto';
import { copyJson } from '../../base/json.ts';
import { decode } from '../machinery/decode/decode.ts';
import { withJobSelector } from '../machinery/decode/defaults.ts';
import { getQosClass } from '../machinery/pod.ts';
import type { Resource } from '../machinery/schema/schema.ts';
import type { CustomResourceDefinition } from '../types/apiextensions.ts';
import { type DaemonSet, TEMPLATE_GENERATION_ANNOTATION } from '../types/apps.ts';
import type { Job } from '../types/batch.ts';
import { DEFAULT_SERVICE_ACCOUNT, type Namespace, type Node, type Pod } from '../types/core.ts';
import { type KubeObject, timestamp } from '../types/meta.ts';
import { PV_PROTECTION, PVC_PROTECTION } from '../types/storage.ts';

/** The source of the values that the server makes up. The commands use a fixed one, so that their output is repeatable. */
export interface Entropy {
  uid(): string;
  /** Returns an integer from 0 up to, but not including, `limit`. */
  int(limit: number): number;
}

export const RANDOM: Entropy = { uid: randomUUID, int: randomInt };

/** Starts at a random place, so that a deleted Service's address or port is not reused at once. */
export function pickFree(
  { first, last }: { first: number; last: number },
  isFree: (value: number) => boolean,
  entropy: Entropy,
): number | undefined {
  const size = last - first + 1;
  const start = entropy.int(size);
  for (let step = 0; step < size; step++) {
    const value = first + ((start + step) % size);
    if (isFree(value)) return value;
  }
  return undefined;
}

/** Keeps a deleted Namespace until its contents are gone. */
export const CONTENT_FINALIZER = 'kubernetes';

/** Has no vowels, nor digits that look like them, so that a generated name spells no word. */
const NAME_CHARACTERS = 'bcdfghjklmnpqrstvwxz2456789';
const SUFFIX_LENGTH = 5;
const MAX_NAME_LENGTH = 63;

const KINDS_WITH_GENERATION = new Set(
  `CronJob CSIDriver CustomResourceDefinition DaemonSet Deployment DeviceClass FlowSchema Ingress IngressClass Job
  MutatingWebhookConfiguration NetworkPolicy Pod PodDisruptionBudget PodTemplate PriorityClass PriorityLevelConfiguration
  ReplicaSet ReplicationController ResourceSlice StatefulSet ValidatingAdmissionPolicy ValidatingAdmissionPolicyBinding
  ValidatingWebhookConfiguration`.split(/\s+/),
);

/** The further steps for some built-in kinds. The object already has its name and UID. */
const PREPARE_BY_KIND: Readonly<Record<string, { prepare(object: KubeObject): KubeObject }['prepare']>> = {
  CustomResourceDefinition: withStoredVersion,
  DaemonSet: (daemonSet: DaemonSet) => withTemplateGeneration(daemonSet, 1),
  Job: (job: Job) => withJobSelector(job),
  Namespace: prepareNamespace,
  Node: (node: Node) => withTaintTimes(node),
  PersistentVolume: (pv) => withFinalizer(pv, PV_PROTECTION),
  PersistentVolumeClaim: (pvc) => withFinalizer(pvc, PVC_PROTECTION),
  Pod: preparePod,
};

type Type = Pick<Resource, 'kind' | 'schema' | 'subresources'>;

interface PrepareOptions {
  readonly name: string;
  /** Empty for a cluster-scoped kind. */
  readonly namespace: string;
  readonly entropy: Entropy;
}

/** Returns a copy of a decoded object with the metadata, status and other fields that the server owns. */
export function prepareForCreate(
  sent: KubeObject,
  type: Type,
  { name, namespace, entropy }: PrepareOptions,
): KubeObject {
  const metadata = {
    ...sent.metadata,
    name: name || undefined,
    namespace: namespace || undefined,
    uid: entropy.uid(),
    creationTimestamp: timestamp(),
    generation: hasGeneration(type) ? 1 : undefined,
    deletionTimestamp: undefined,
    deletionGracePeriodSeconds: undefined,
  };
  const builtInKind = type.schema.$ref ? type.kind : '';
  // A Node registers itself with its status. Any other kind starts with an empty one.
  const resetsStatus = hasStatus(type) && builtInKind !== 'Node';
  const object = { ...sent, metadata, ...(resetsStatus && { status: emptyStatus(type) }) };
  return copyJson(PREPARE_BY_KIND[builtInKind]?.(object) ?? object);
}

/** Appends a random suffix to a prefix such as `metadata.generateName`. */
export function generateName(prefix: string, entropy: Entropy): string {
  const suffix = Array.from({ length: SUFFIX_LENGTH }, () => NAME_CHARACTERS[entropy.int(NAME_CHARACTERS.length)]);
  return prefix.slice(0, MAX_NAME_LENGTH - SUFFIX_LENGTH) + suffix.join('');
}

/** Whether `metadata.generation` counts the changes to the spec. It does for every custom kind. */
export function hasGeneration({ kind, schema }: Type): boolean {
  return !schema.$ref || KINDS_WITH_GENERATION.has(kind);
}

export function hasStatus({ subresources }: Type): boolean {
  return subresources.some(({ name }) => name === 'status');
}

function emptyStatus(type: Type): unknown {
  return decode<KubeObject & { status?: unknown }>({}, type).object.status;
}

function preparePod({ spec = { containers: [] }, ...pod }: Pod): Pod {
  const account = spec.serviceAccountName ?? DEFAULT_SERVICE_ACCOUNT;
  const gated = {
    type: 'PodScheduled',
    status: 'False',
    lastTransitionTime: timestamp(),
    reason: 'SchedulingGated',
    message: 'Scheduling is blocked due to non-empty scheduling gates',
  };
  return {
    ...pod,
    spec: { ...spec, serviceAccountName: account, serviceAccount: account },
    status: { phase: 'Pending', conditions: spec.schedulingGates && [gated], qosClass: getQosClass(spec) },
  };
}

function prepareNamespace(namespace: Namespace): Namespace {
  const finalizers = [...new Set([...(namespace.spec?.finalizers ?? []), CONTENT_FINALIZER])];
  return { ...namespace, spec: { finalizers }, status: { phase: 'Active' } };
}

/** Gives each NoExecute taint the time at which it first appeared, from which `tolerationSeconds` count. */
export function withTaintTimes(node: Node, old?: Node): Node {
  const taints = node.spec?.taints?.map((taint) => {
    if (taint.effect !== 'NoExecute' || taint.timeAdded) return taint;
    const earlier = old?.spec?.taints?.find(({ key, effect }) => key === taint.key && effect === taint.effect);
    return { ...taint, timeAdded: earlier?.timeAdded ?? timestamp() };
  });
  return taints ? { ...node, spec: { ...node.spec, taints } } : node;
}

export function withFinalizer<T extends KubeObject>(object: T, finalizer: string): T {
  const finalizers = [...new Set([...(object.metadata?.finalizers ?? []), finalizer])];
  return { ...object, metadata: { ...object.metadata, finalizers } };
}

export function withTemplateGeneration(daemonSet: DaemonSet, generation: number): DaemonSet {
  const annotations = { ...daemonSet.metadata?.annotations, [TEMPLATE_GENERATION_ANNOTATION]: String(generation) };
  return { ...daemonSet, metadata: { ...daemonSet.metadata, annotations } };
}

/** Adds a CRD's storage version to `status.storedVersions`. */
export function withStoredVersion(crd: CustomResourceDefinition): CustomResourceDefinition {
  const current = crd.spec.versions.filter(({ storage }) => storage).map(({ name }) => name);
  const storedVersions = [...new Set([...(crd.status?.storedVersions ?? []), ...current])];
  return { ...crd, status: { ...crd.status, storedVersions } };
}
