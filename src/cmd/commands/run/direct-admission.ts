// From the objects in the user's files to Pods that can run, or to findings that say why they can't.
import { randomBytes, randomUUID } from 'node:crypto';
import { Field } from '../../../kube/machinery/field.ts';
import { didYouMean } from '../../../kube/machinery/suggest.ts';
import type { CheckedObject } from '../../../kube/manifest/check.ts';
import type { Diagnostic } from '../../../kube/manifest/diagnostic.ts';
import { dataReferences } from '../../../kube/manifest/references.ts';
import { type ConfigMap, DEFAULT_SERVICE_ACCOUNT, type Pod, type Secret } from '../../../kube/types/core.ts';
import { keepsRoots } from '../../../kube/types/kept-roots.ts';
import { type KubeObject, timestamp } from '../../../kube/types/meta.ts';
import { findUnsupportedFields } from '../../../kube/validation/pod-fields.ts';
import { checkAdmission } from '../../../node/kubelet/admission.ts';
import { SYSCTL_HINT } from '../../../node/kubelet/runtime-config/sysctls.ts';
import type { ObjectSource } from '../../../node/kubelet/worker/context.ts';
import { type StoredPod, usedVolumes } from '../../../node/pod/spec.ts';
import { checkSchedulable, type NodeInfo } from '../../../node/scheduler/filters.ts';

export interface Inputs {
  readonly pods: readonly StoredPod[];
  readonly objects: ObjectSource;
  /** All are errors. */
  readonly findings: readonly Diagnostic[];
}

type Path = readonly (string | number)[];
type Refuse = (path: Path, message: string, hint?: string) => void;

const KINDS = ['Pod', 'ConfigMap', 'Secret', 'Namespace'];

/** Any other kind needs the daemon, and so does a Pod that asks for the API in so many words or keeps its roots. */
export function runsInProcess(object: KubeObject): boolean {
  const { apiVersion, kind = '' } = object;
  return apiVersion === 'v1' && KINDS.includes(kind) && !(kind === 'Pod' && (asksForApi(object) || keepsRoots(object)));
}

function asksForApi({ spec }: Pod): boolean {
  const sources = spec?.volumes?.flatMap(({ projected }) => projected?.sources ?? []) ?? [];
  return spec?.automountServiceAccountToken === true || sources.some(({ serviceAccountToken }) => serviceAccountToken);
}

/** Warns of each Pod that names an account, as it would have had a token under the daemon. */
export function missedTokens(checked: readonly CheckedObject[]): Diagnostic[] {
  return checked.flatMap(({ object, manifest }) => {
    const { serviceAccountName = DEFAULT_SERVICE_ACCOUNT, automountServiceAccountToken } = (object as Pod).spec ?? {};
    if (serviceAccountName === DEFAULT_SERVICE_ACCOUNT || automountServiceAccountToken === false) return [];
    const message = 'has no effect: this run has no API, so no token is mounted';
    const hint = 'Give lxpod run the ServiceAccount too, or set automountServiceAccountToken to true.';
    const field = 'spec.serviceAccountName';
    return [
      manifest.diagnostic(field.split('.'), { severity: 'warning', rule: 'NoEffect', field, message, hint }, 'key'),
    ];
  });
}

export function inputsOf(
  checked: readonly CheckedObject[],
  machine: Omit<NodeInfo, 'pods' | 'namespaceLabels'>,
): Inputs {
  const findings: Diagnostic[] = [];
  const byName = new Map<string, KubeObject>();
  const pods = new Map<StoredPod, Refuse>();
  for (const { object, manifest } of checked) {
    const refuse: Refuse = (path, message, hint) => {
      const field = path.reduce<Field>((parent, step) => new Field(undefined, parent, step), new Field(undefined)).name;
      findings.push(manifest.diagnostic(path, { severity: 'error', rule: 'Refused', field, message, hint }, 'key'));
    };
    const { kind = '' } = object;
    const metadata = identify(object);
    const key = keyOf(kind, kind === 'Namespace' ? '' : metadata.namespace, metadata.name);
    if (byName.has(key)) refuse(['metadata', 'name'], `there is already a ${kind} called "${metadata.name}"`);
    else if (kind === 'Pod') pods.set({ ...(object as StoredPod), metadata, status: undefined }, refuse);
    byName.set(key, object);
  }
  for (const [pod, refuse] of pods) {
    for (const { path, status, message } of findUnsupportedFields(pod.spec))
      if (status === 'refused') refuse(['spec', ...path], message);
    checkReferences(pod, byName, refuse);
  }
  const namespaceLabels = (name: string): Record<string, string> => ({
    ...byName.get(keyOf('Namespace', '', name))?.metadata?.labels,
    'kubernetes.io/metadata.name': name,
  });
  place(pods, { ...machine, namespaceLabels });
  return { pods: [...pods.keys()], objects: fixedObjects(byName), findings };
}

function keyOf(kind: string, namespace: string, name: string): string {
  return `${kind}/${namespace}/${name}`;
}

/** What the API server adds to a new object. */
function identify({ metadata = {} }: KubeObject): StoredPod['metadata'] {
  return {
    ...metadata,
    name: metadata.name || `${metadata.generateName?.slice(0, 58)}${randomBytes(3).toString('hex').slice(1)}`,
    namespace: metadata.namespace || 'default',
    uid: randomUUID(),
    generation: 1,
    creationTimestamp: timestamp(),
  };
}

/** A Pod would wait for ever for what the files lack. */
function checkReferences(pod: StoredPod, byName: ReadonlyMap<string, KubeObject>, refuse: Refuse): void {
  const used = usedVolumes(pod);
  const volumes = pod.spec.volumes?.map((volume) => (used.includes(volume) ? volume : { name: volume.name }));
  for (const { kind, name, keys } of dataReferences(new Field({ spec: { ...pod.spec, volumes } }).at('spec'))) {
    const object: ConfigMap | undefined = byName.get(keyOf(kind, pod.metadata.namespace, name.value ?? ''));
    if (!object) {
      const hint = 'Give lxpod run the file that has it too, or make the reference optional.';
      refuse(name.path, `there is no ${kind} "${name.value}" in the namespace ${pod.metadata.namespace}`, hint);
      continue;
    }
    const present = Object.keys({ ...object.data, ...object.binaryData });
    for (const { path, value } of keys.filter((key) => !present.includes(key.value))) {
      refuse(path, `the ${kind} "${name.value}" has no key "${value}"`, didYouMean(value, present));
    }
  }
}

/** All Pods run at once, so all must fit together. One may need a later one to be there first. */
function place(pods: ReadonlyMap<StoredPod, Refuse>, machine: Omit<NodeInfo, 'pods'>): void {
  const placed: StoredPod[] = [];
  const site = { ...machine, pods: placed };
  const objection = (pod: StoredPod): Parameters<Refuse> | undefined => {
    const { nodeName } = pod.spec;
    if (nodeName && nodeName !== site.name) return [['spec', 'nodeName'], `this machine is called "${site.name}"`];
    const why = (nodeName ? undefined : checkSchedulable(pod, site)) ?? checkAdmission(pod, site);
    if (why?.reason === 'SysctlForbidden') return [['spec', 'securityContext', 'sysctls'], why.message, SYSCTL_HINT];
    return why && [['spec'], `the Pod "${pod.metadata.name}" can't run on this machine: ${why.message}`];
  };
  const waiting = new Map(pods);
  for (let before = Infinity; waiting.size < before;) {
    before = waiting.size;
    for (const pod of waiting.keys()) if (!objection(pod) && waiting.delete(pod)) placed.push(pod);
  }
  for (const [pod, refuse] of waiting) {
    const reason = objection(pod);
    if (reason) refuse(...reason);
  }
}

function fixedObjects(byName: ReadonlyMap<string, KubeObject>): ObjectSource {
  return {
    inNamespace: (namespace) => ({
      configMap: async (name): Promise<ConfigMap | undefined> => byName.get(keyOf('ConfigMap', namespace, name)),
      secret: async (name): Promise<Secret | undefined> => byName.get(keyOf('Secret', namespace, name)),
    }),
    subscribe: () => () => {},
  };
}
