import type { PersistentVolume, PersistentVolumeClaim } from '../../../kube/types/core.ts';
import { getRootInstance } from '../../../kube/types/kept-roots.ts';
import { PROVISIONER } from '../../../kube/types/lxpod.ts';
import type { StorageClass } from '../../../kube/types/storage.ts';
import type { Strategies, Strategy } from './strategy.ts';

const NO_PROVISIONER = 'kubernetes.io/no-provisioner';

const PERSISTENT_VOLUME_CLAIM: Strategy<PersistentVolumeClaim> = {
  returnsDeletedObject: true,
};

const PERSISTENT_VOLUME: Strategy<PersistentVolume> = {
  returnsDeletedObject: true,
  warnings: (pv) => [
    !isMountable(pv) && 'no Pod can mount this volume here: lxpod has hostPath, local and nfs volumes',
  ],
};

const STORAGE_CLASS: Strategy<StorageClass> = {
  returnsDeletedObject: true,
  warnings: ({ provisioner }) => [
    ![PROVISIONER, NO_PROVISIONER].includes(provisioner) &&
      `provisioner: lxpod makes volumes only for ${PROVISIONER}, so claims of this class will wait for one`,
  ],
};

export const STORAGE_STRATEGIES: Strategies = {
  persistentvolumeclaims: PERSISTENT_VOLUME_CLAIM,
  persistentvolumes: PERSISTENT_VOLUME,
  'storageclasses.storage.k8s.io': STORAGE_CLASS,
};

function isMountable(pv: PersistentVolume): boolean {
  return Boolean(pv.spec?.hostPath ?? pv.spec?.local ?? pv.spec?.nfs ?? getRootInstance(pv));
}
