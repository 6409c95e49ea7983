import { LxpodError } from '../../base/errors.ts';
import { Informer } from '../../client/cache/informer.ts';
import { matchesLabels, toRequirements } from '../../kube/machinery/selector.ts';
import type { PersistentVolume, PersistentVolumeClaim, Volume } from '../../kube/types/core.ts';
import { rootPvcNames } from '../../kube/types/kept-roots.ts';
import { getPvcName, getPvcNames } from '../../kube/types/storage.ts';
import type { StoredPod } from '../pod/spec.ts';
import type { NodeInfo, VolumeFilter } from './filters.ts';

/**
 * Resolves a Pod's PVCs to their PersistentVolumes. The scheduler uses it for the checks of kube-scheduler's VolumeBinding
 * and VolumeRestrictions plugins, and the kubelet uses it to mount the volumes.
 */
export class VolumeBindings implements VolumeFilter {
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
  #resolve(pod: StoredPod, volume: Volume): { pvc: PersistentVolumeClaim; pv: PersistentVolume } | string {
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
