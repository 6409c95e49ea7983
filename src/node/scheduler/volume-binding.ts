import { LxpodError } from '../../base/errors.ts';
import { Reflector, type ReflectorOptions } from '../../client/cache/reflector.ts';
import type { Client } from '../../client/client.ts';
import { matchesLabels, toRequirements } from '../../kube/machinery/selector.ts';
import {
  PERSISTENT_VOLUMES,
  type PersistentVolume,
  type PersistentVolumeClaim,
  PVCS,
  type Volume,
} from '../../kube/types/core.ts';
import { rootPvcNames } from '../../kube/types/kept-roots.ts';
import type { KubeObject } from '../../kube/types/meta.ts';
import { getPvcName, getPvcNames } from '../../kube/types/storage.ts';
import type { StoredPod } from '../pod/spec.ts';
import type { NodeInfo } from './filters.ts';

/** The claims of the local API, for placing Pods and for mounting their volumes. */
export class Claims {
  readonly #claims: Reflector<PersistentVolumeClaim>;
  readonly #volumes: Reflector<PersistentVolume>;

  static async open(
    client: Client,
    options: Pick<ReflectorOptions<KubeObject>, 'signal' | 'onError' | 'onChange'>,
  ): Promise<Claims> {
    return new Claims(
      ...(await Promise.all([
        Reflector.open(client.resource(PVCS), options),
        Reflector.open(client.resource(PERSISTENT_VOLUMES), options),
      ])),
    );
  }

  private constructor(claims: Reflector<PersistentVolumeClaim>, volumes: Reflector<PersistentVolume>) {
    this.#claims = claims;
    this.#volumes = volumes;
  }

  getBoundVolume(pod: StoredPod, volume: Volume): PersistentVolume {
    const bound = this.#lookUp(pod, volume);
    if (typeof bound === 'string') throw new LxpodError('unavailable', bound);
    return bound.volume;
  }

  /** Why the scheduler would leave the Pod Pending, in its words. */
  obstacleFor(pod: StoredPod, site: NodeInfo): string | undefined {
    const leaving = rootPvcNames(pod).find(
      (name) => this.#claims.get(name, pod.metadata.namespace)?.metadata?.deletionTimestamp,
    );
    if (leaving) return `persistentvolumeclaim "${leaving}" is being deleted`;
    for (const each of pod.spec.volumes?.filter((volume) => getPvcName(pod, volume)) ?? []) {
      const bound = this.#lookUp(pod, each);
      if (typeof bound === 'string') return bound;
      const { metadata: { name = '', namespace, deletionTimestamp } = {}, spec } = bound.claim;
      if (deletionTimestamp) return `persistentvolumeclaim "${name}" is being deleted`;
      const isRival = (other: StoredPod): boolean =>
        other.metadata.namespace === namespace && getPvcNames(other).includes(name);
      if (spec?.accessModes?.includes('ReadWriteOncePod') && site.pods.some(isRival)) {
        return '1 node has pod using PersistentVolumeClaim with the same name and ReadWriteOncePod access mode';
      }
      const terms = bound.volume.spec?.nodeAffinity?.required?.nodeSelectorTerms;
      if (terms && !terms.some((term) => matchesLabels(toRequirements(term), site.labels))) {
        return "1 node(s) didn't match PersistentVolume's node affinity";
      }
    }
    return undefined;
  }

  #lookUp(pod: StoredPod, volume: Volume): { claim: PersistentVolumeClaim; volume: PersistentVolume } | string {
    const name = getPvcName(pod, volume) ?? '';
    const claim = this.#claims.get(name, pod.metadata.namespace);
    if (!claim) return `persistentvolumeclaim "${name}" not found`;
    if (volume.ephemeral && !claim.metadata?.ownerReferences?.some(({ uid }) => uid === pod.metadata.uid)) {
      return `persistentvolumeclaim "${name}" was not created for this pod`;
    }
    if (claim.status?.phase === 'Lost')
      return `persistentvolumeclaim "${name}" bound to non-existent persistentvolume "${claim.spec?.volumeName}"`;
    const bound = claim.status?.phase === 'Bound' && this.#volumes.get(claim.spec?.volumeName ?? '');
    return bound ? { claim, volume: bound } : 'pod has unbound immediate PersistentVolumeClaims';
  }
}
