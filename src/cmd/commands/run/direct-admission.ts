// What the API server and the scheduler would do for the Pods of a direct run: store them, admit them and place them.
import { randomBytes, randomUUID } from 'node:crypto';
import type { Paths } from '../../../base/host/paths.ts';
import { Field } from '../../../kube/machinery/field.ts';
import { getNamedPorts } from '../../../kube/machinery/pod.ts';
import { didYouMean } from '../../../kube/machinery/suggest.ts';
import type { CheckedObject } from '../../../kube/manifest/check.ts';
import type { Diagnostic } from '../../../kube/manifest/diagnostic.ts';
import { dataReferences } from '../../../kube/manifest/references.ts';
import { type ConfigMap, DEFAULT_SERVICE_ACCOUNT, type Pod } from '../../../kube/types/core.ts';
import { keepsRoots } from '../../../kube/types/kept-roots.ts';
import { type KubeObject, timestamp } from '../../../kube/types/meta.ts';
import { findUnsupportedFields } from '../../../kube/validation/pod-fields.ts';
import { checkAdmission } from '../../../node/kubelet/admission.ts';
import { readCheckpoint } from '../../../node/kubelet/devices/checkpoint.ts';
import { SYSCTL_HINT } from '../../../node/kubelet/runtime-config/security.ts';
import type { ObjectLookup } from '../../../node/kubelet/volumes/types.ts';
import type { ObjectSource } from '../../../node/kubelet/worker/context.ts';
import { podRequests } from '../../../node/pod/resources.ts';
import { type StoredPod, usedVolumes } from '../../../node/pod/spec.ts';
import { checkSchedulable, type NodeInfo } from '../../../node/scheduler/filters.ts';
import type { PodTraits } from '../../../runtime/firewall/types.ts';
import { namespaceOf, refuse } from './backend.ts';

const DIRECT_KINDS = ['Pod', 'ConfigMap', 'Secret', 'Namespace'];

/** Any other kind needs the daemon. So does a Pod that asks for a token, keeps its roots, or depends on a class. */
export function canRunDirectly(object: KubeObject): boolean {
  const { apiVersion, kind = '' } = object;
  if (apiVersion !== 'v1' || !DIRECT_KINDS.includes(kind)) return false;
  return kind !== 'Pod' || !(asksForToken(object) || keepsRoots(object) || needsClass(object));
}

/** Only the daemon gives out devices. A resource that no plugin has registered is refused, as no wait would end. */
export async function asksForDevices(objects: readonly KubeObject[], paths: Paths): Promise<boolean> {
  const { resources } = await readCheckpoint(paths);
  const pods = objects.filter(({ kind }) => kind === 'Pod') as StoredPod[];
  return resources.some((name) => pods.some((pod) => podRequests(pod)[name]));
}

function needsClass({ spec }: Pod): boolean {
  const { priorityClassName, priority, preemptionPolicy, runtimeClassName, overhead } = spec ?? {};
  return Boolean(priorityClassName || priority || preemptionPolicy === 'Never' || runtimeClassName || overhead);
}

function asksForToken({ spec }: Pod): boolean {
  const sources = spec?.volumes?.flatMap(({ projected }) => projected?.sources ?? []) ?? [];
  return spec?.automountServiceAccountToken === true || sources.some(({ serviceAccountToken }) => serviceAccountToken);
}

/** The objects of the run's files, in place of the API. They never change. */
export class ObjectStore implements ObjectSource {
  /** Each Pod as the API server would have stored it, with the manifest that it came from. */
  readonly pods = new Map<StoredPod, CheckedObject>();
  readonly #objects = new Map<string, KubeObject>();

  constructor(objects: readonly CheckedObject[]) {
    for (const each of objects) {
      const { object } = each;
      const metadata = createMetadata(object);
      this.#objects.set([object.kind, namespaceOf(each), metadata.name].join('/'), object);
      if (object.kind === 'Pod') this.pods.set({ ...(object as StoredPod), metadata, status: undefined }, each);
    }
  }

  get(kind: string, namespace: string | undefined, name: string): KubeObject | undefined {
    return this.#objects.get([kind, namespace, name].join('/'));
  }

  getTraits(uid: string): PodTraits | undefined {
    const pod = [...this.pods.keys()].find(({ metadata }) => metadata.uid === uid);
    if (!pod) return undefined;
    const { labels = {}, namespace } = pod.metadata;
    const namespaceLabels = this.get('Namespace', undefined, namespace)?.metadata?.labels ?? {};
    return { labels, namespaceLabels, namedPorts: getNamedPorts(pod.spec) };
  }

  inNamespace(namespace: string): ObjectLookup {
    return {
      configMap: async (name) => this.get('ConfigMap', namespace, name),
      secret: async (name) => this.get('Secret', namespace, name),
    };
  }
}

/** Adds the metadata that the API server gives a new object. */
function createMetadata({ metadata = {} }: KubeObject): StoredPod['metadata'] {
  return {
    ...metadata,
    name: metadata.name || `${metadata.generateName?.slice(0, 58)}${randomBytes(3).toString('hex').slice(1)}`,
    namespace: metadata.namespace || 'default',
    uid: randomUUID(),
    generation: 1,
    creationTimestamp: timestamp(),
  };
}

/** Returns an error for everything that would keep a Pod from starting on this node, and the warnings. */
export function admitPods(store: ObjectStore, node: Omit<NodeInfo, 'pods' | 'namespaceLabels'>): Diagnostic[] {
  const diagnostics = [...store.pods].flatMap(([pod, source]) => [
    ...findUnsupportedFields(pod.spec)
      .filter(({ status }) => status === 'refused')
      .map(({ path, message }) => refuse(source, ['spec', ...path], message)),
    ...checkReferences(pod, source, store),
    ...warnOfMissingToken(pod, source),
  ]);
  const namespaceLabels = (name: string): Record<string, string> => ({
    ...store.get('Namespace', undefined, name)?.metadata?.labels,
    'kubernetes.io/metadata.name': name,
  });
  return [...diagnostics, ...schedule(store.pods, { ...node, namespaceLabels })];
}

/** A Pod would wait for ever for a ConfigMap, a Secret or a key that the files lack. */
function checkReferences(pod: StoredPod, source: CheckedObject, store: ObjectStore): Diagnostic[] {
  const { namespace } = pod.metadata;
  // Kubelet doesn't set up a volume that no container mounts, so its references don't count.
  const used = usedVolumes(pod);
  const volumes = pod.spec.volumes?.map((volume) => (used.includes(volume) ? volume : { name: volume.name }));
  return dataReferences(new Field({ spec: { ...pod.spec, volumes } }).at('spec')).flatMap(({ kind, name, keys }) => {
    const object: ConfigMap | undefined = store.get(kind, namespace, name.value ?? '');
    if (!object) {
      const hint = 'Give lxpod run the file that has it too, or make the reference optional.';
      return refuse(source, name.path, `there is no ${kind} "${name.value}" in the namespace ${namespace}`, hint);
    }
    const present = Object.keys({ ...object.data, ...object.binaryData });
    return keys
      .filter(({ value }) => !present.includes(value))
      .map(({ path, value }) =>
        refuse(source, path, `the ${kind} "${name.value}" has no key "${value}"`, didYouMean(value, present)),
      );
  });
}

/** A Pod that names a ServiceAccount would get a token under the daemon, but gets none here. */
function warnOfMissingToken({ spec }: StoredPod, source: CheckedObject): Diagnostic[] {
  const { serviceAccountName = DEFAULT_SERVICE_ACCOUNT, automountServiceAccountToken } = spec;
  if (serviceAccountName === DEFAULT_SERVICE_ACCOUNT || automountServiceAccountToken === false) return [];
  const message = 'has no effect: this run has no API, so no token is mounted';
  const hint = 'Give lxpod run the ServiceAccount too, or set automountServiceAccountToken to true.';
  const diagnostic = refuse(source, ['spec', 'serviceAccountName'], message, hint);
  return [{ ...diagnostic, severity: 'warning', rule: 'NoEffect' }];
}

/** All Pods run at once, so all must fit together. It goes in rounds, because a Pod may have affinity to a later one. */
function schedule(pods: ObjectStore['pods'], emptyNode: Omit<NodeInfo, 'pods'>): Diagnostic[] {
  const scheduled: StoredPod[] = [];
  const node = { ...emptyNode, pods: scheduled };
  const pending = new Map(pods);
  for (let before = Infinity; pending.size < before;) {
    before = pending.size;
    for (const [pod, source] of pending) {
      if (checkFit(pod, source, node)) continue;
      pending.delete(pod);
      scheduled.push(pod);
    }
  }
  return [...pending].flatMap(([pod, source]) => checkFit(pod, source, node) ?? []);
}

function checkFit(pod: StoredPod, source: CheckedObject, node: NodeInfo): Diagnostic | undefined {
  const { nodeName } = pod.spec;
  if (nodeName && nodeName !== node.name) {
    return refuse(source, ['spec', 'nodeName'], `this machine is called "${node.name}"`);
  }
  const rejection = (nodeName ? undefined : checkSchedulable(pod, node)) ?? checkAdmission(pod, node);
  if (!rejection) return undefined;
  if (rejection.reason === 'SysctlForbidden') {
    return refuse(source, ['spec', 'securityContext', 'sysctls'], rejection.message, SYSCTL_HINT);
  }
  const hint = /Insufficient \S+\//.test(rejection.message)
    ? 'Start the daemon and the device plugin first.'
    : undefined;
  return refuse(
    source,
    ['spec'],
    `the Pod "${pod.metadata.name}" can't run on this machine: ${rejection.message}`,
    hint,
  );
}
