// kube-scheduler's filter plugins for a cluster of one node, in the same order and with the same messages.
import type * as k8s from '@kubernetes/client-node';
import { LxpodError } from '../../base/errors.ts';
import type { Informer } from '../../client/cache/informer.ts';
import { matchesNodeAffinity, toleratesTaint } from '../../kube/machinery/pod.ts';
import { matchesLabels, toRequirements } from '../../kube/machinery/selector.ts';
import type { PersistentVolume, PersistentVolumeClaim, Volume } from '../../kube/types/core.ts';
import { rootPvcNames } from '../../kube/types/kept-roots.ts';
import { NODE_TAINTS, type Taint } from '../../kube/types/scheduling.ts';
import { getPvcName, getPvcNames } from '../../kube/types/storage.ts';
import { findPortConflict, getHostPorts, podRequests, type ResourceAmounts } from '../pod/resources.ts';
import type { Reason, StoredPod } from '../pod/spec.ts';
import type { Labels } from '../../kube/types/meta.ts';

/** The node as the filters see it, like the type of this name in kube-scheduler. */
export interface NodeInfo {
  readonly name: string;
  readonly labels: Labels;
  /** What Pods may request in all: the Node's `allocatable`. */
  readonly capacity: ResourceAmounts;
  readonly taints?: readonly Taint[];
  /** Why the Node has each of the taints that follow from its conditions, by key. */
  readonly taintCauses?: ReadonlyMap<string, string>;
  /** The conditions of pressure that are true, such as `DiskPressure`. */
  readonly pressure?: readonly string[];
  readonly unschedulable?: boolean;
  /** The other Pods on the node, without those that have terminated. */
  readonly pods: readonly StoredPod[];
  /** The UIDs of those among `pods` that are being deleted or evicted. */
  readonly terminating?: ReadonlySet<string>;
  readonly namespaceLabels: (name: string) => Labels;
}

const UNSCHEDULABLE_TAINT: Taint = { key: NODE_TAINTS.unschedulable, effect: 'NoSchedule' };
export const NODE_AFFINITY_MISMATCH = "node(s) didn't match Pod's node affinity/selector";
export const PORTS_IN_USE = "node(s) didn't have free ports for the requested pod ports";

/** Returns why the Pod must stay Pending, or undefined if it fits. Bare Pods have no PVCs, and so no `volumes`. */
export function checkSchedulable(pod: StoredPod, nodeInfo: NodeInfo, volumes?: VolumeBindings): Reason | undefined {
  if (pod.spec.schedulingGates?.length) {
    return { reason: 'SchedulingGated', message: 'Scheduling is blocked due to non-empty scheduling gates' };
  }
  const volumeReason = volumes?.check(pod, nodeInfo);
  const reasons = volumeReason ? [volumeReason] : runFilters(pod, nodeInfo).map((reason) => `1 ${reason}`);
  if (reasons.length === 0) return undefined;
  return { reason: 'Unschedulable', message: `0/1 nodes are available: ${reasons.sort().join(', ')}.` };
}

/** Returns the reasons of the first filter that fails. */
function runFilters(pod: StoredPod, nodeInfo: NodeInfo): string[] {
  if (nodeInfo.unschedulable && !toleratesTaint(pod, UNSCHEDULABLE_TAINT)) return ['node(s) were unschedulable'];
  const taint = nodeInfo.taints?.find((each) => each.effect !== 'PreferNoSchedule' && !toleratesTaint(pod, each));
  if (taint) {
    const cause = nodeInfo.taintCauses?.get(taint.key);
    return [`node(s) had untolerated taint {${taint.key}: ${taint.value ?? ''}}${cause ? `, as ${cause}` : ''}`];
  }
  if (!matchesNodeAffinity(pod, nodeInfo)) return [NODE_AFFINITY_MISMATCH];
  if (!hasFreePorts(pod, nodeInfo)) return [PORTS_IN_USE];
  const insufficient = findInsufficientResources(pod, nodeInfo).map(({ name }) =>
    name === 'pods' ? 'Too many pods' : `Insufficient ${name}`,
  );
  return insufficient.length > 0 ? insufficient : checkInterPodAffinity(pod, nodeInfo);
}

export interface InsufficientResource {
  readonly name: string;
  readonly requested: number;
  readonly used: number;
  readonly capacity: number;
}

/** Returns each resource of which the Pod requests more than the node has left. */
export function findInsufficientResources(pod: StoredPod, nodeInfo: NodeInfo): InsufficientResource[] {
  const wanted = { pods: 1, ...podRequests(pod) };
  const usedOf = (name: string): number =>
    name === 'pods'
      ? nodeInfo.pods.length
      : nodeInfo.pods.reduce((sum, other) => sum + (podRequests(other)[name] ?? 0), 0);
  return Object.entries(wanted)
    .map(([name, requested]) => ({ name, requested, used: usedOf(name), capacity: nodeInfo.capacity[name] ?? 0 }))
    .filter(({ requested, used, capacity }) => requested > 0 && requested + used > capacity);
}

export function hasFreePorts(pod: StoredPod, nodeInfo: NodeInfo): boolean {
  const wanted = getHostPorts(pod);
  return wanted.length === 0 || !findPortConflict(wanted, nodeInfo.pods.flatMap(getHostPorts));
}

function checkInterPodAffinity(pod: StoredPod, nodeInfo: NodeInfo): string[] {
  const required = (owner: StoredPod, side: 'podAffinity' | 'podAntiAffinity'): k8s.V1PodAffinityTerm[] =>
    owner.spec.affinity?.[side]?.requiredDuringSchedulingIgnoredDuringExecution ?? [];
  const selects = (owner: StoredPod, term: k8s.V1PodAffinityTerm, other: StoredPod): boolean =>
    Object.hasOwn(nodeInfo.labels, term.topologyKey) && matchesAffinityTerm({ owner, term, nodeInfo }, other);
  const hasAntiAffinity = (owner: StoredPod, other: StoredPod): boolean =>
    required(owner, 'podAntiAffinity').some((term) => selects(owner, term, other));
  // The Pod itself counts as a match, so that the first Pod of a group with affinity to itself can start.
  const satisfiesAffinity = (other: StoredPod): boolean =>
    required(pod, 'podAffinity').every((term) => selects(pod, term, other));

  if (![pod, ...nodeInfo.pods].some(satisfiesAffinity)) return ["node(s) didn't match pod affinity rules"];
  if (nodeInfo.pods.some((other) => hasAntiAffinity(pod, other)))
    return ["node(s) didn't match pod anti-affinity rules"];
  return nodeInfo.pods.some((other) => hasAntiAffinity(other, pod))
    ? ["node(s) didn't satisfy existing pods anti-affinity rules"]
    : [];
}

/** Whether an affinity term of the Pod `owner` selects the other Pod. */
function matchesAffinityTerm(
  { owner, term, nodeInfo }: { owner: StoredPod; term: k8s.V1PodAffinityTerm; nodeInfo: NodeInfo },
  { metadata: { namespace, labels } }: StoredPod,
): boolean {
  const { labelSelector, namespaces = [], namespaceSelector } = term;
  const inNamespace = namespaceSelector
    ? matchesLabels(toRequirements(namespaceSelector), nodeInfo.namespaceLabels(namespace))
    : namespaces.length === 0 && namespace === owner.metadata.namespace;
  if (!labelSelector || !(inNamespace || namespaces.includes(namespace))) return false;
  const ownerLabels = new Map(Object.entries(owner.metadata.labels ?? {}));
  const byKeys = (keys: string[] | undefined, isEqual: boolean): boolean =>
    (keys ?? []).every((key) => !ownerLabels.has(key) || (ownerLabels.get(key) === labels?.[key]) === isEqual);
  return (
    matchesLabels(toRequirements(labelSelector), labels) &&
    byKeys(term.matchLabelKeys, true) &&
    byKeys(term.mismatchLabelKeys, false)
  );
}

export type Binding = { readonly pvc: PersistentVolumeClaim; readonly pv: PersistentVolume };

/**
 * Resolves a Pod's PVCs to their PersistentVolumes. The scheduler uses it for the checks of kube-scheduler's VolumeBinding
 * and VolumeRestrictions plugins, and the kubelet uses it to mount the volumes.
 */
export class VolumeBindings {
  readonly pvcs: Informer<PersistentVolumeClaim>;
  readonly pvs: Informer<PersistentVolume>;

  constructor(pvcs: Informer<PersistentVolumeClaim>, pvs: Informer<PersistentVolume>) {
    this.pvcs = pvcs;
    this.pvs = pvs;
  }

  getBoundVolume(pod: StoredPod, volume: Volume): PersistentVolume {
    const binding = this.#resolve(pod, volume);
    if (typeof binding === 'string') throw new LxpodError('unavailable', binding);
    return binding.pv;
  }

  /** Returns why the Pod's PVCs keep it off the node. */
  check(pod: StoredPod, nodeInfo: NodeInfo): string | undefined {
    const { namespace } = pod.metadata;
    const deletedRoot = rootPvcNames(pod).find((name) => this.pvcs.get(name, namespace)?.metadata.deletionTimestamp);
    if (deletedRoot) return `persistentvolumeclaim "${deletedRoot}" is being deleted`;
    for (const volume of pod.spec.volumes ?? []) {
      const name = getPvcName(pod, volume);
      if (!name) continue;
      const binding = this.#resolve(pod, volume);
      if (typeof binding === 'string') return binding;
      const { pvc, pv } = binding;
      if (pvc.metadata?.deletionTimestamp) return `persistentvolumeclaim "${name}" is being deleted`;
      const usesPvc = (other: StoredPod): boolean =>
        other.metadata.namespace === namespace && getPvcNames(other).includes(name);
      if (pvc.spec?.accessModes?.includes('ReadWriteOncePod') && nodeInfo.pods.some(usesPvc)) {
        return '1 node has pod using PersistentVolumeClaim with the same name and ReadWriteOncePod access mode';
      }
      const terms = pv.spec?.nodeAffinity?.required?.nodeSelectorTerms;
      if (terms && !terms.some((term) => matchesLabels(toRequirements(term), nodeInfo.labels))) {
        return "1 node(s) didn't match PersistentVolume's node affinity";
      }
    }
    return undefined;
  }

  /** Returns the volume's PVC and PersistentVolume, or kube-scheduler's message if they aren't bound. */
  #resolve(pod: StoredPod, volume: Volume): Binding | string {
    const name = getPvcName(pod, volume) ?? '';
    const pvc = this.pvcs.get(name, pod.metadata.namespace);
    if (!pvc) return `persistentvolumeclaim "${name}" not found`;
    if (volume.ephemeral && !pvc.metadata.ownerReferences?.some(({ uid }) => uid === pod.metadata.uid)) {
      return `persistentvolumeclaim "${name}" was not created for this pod`;
    }
    if (pvc.status?.phase === 'Lost') {
      return `persistentvolumeclaim "${name}" bound to non-existent persistentvolume "${pvc.spec?.volumeName}"`;
    }
    const pv = pvc.status?.phase === 'Bound' && this.pvs.get(pvc.spec?.volumeName ?? '');
    return pv ? { pvc, pv } : 'pod has unbound immediate PersistentVolumeClaims';
  }
}
