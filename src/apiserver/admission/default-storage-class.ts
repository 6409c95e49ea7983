import type { PersistentVolumeClaim } from '../../kube/types/core.ts';
import type { Stored } from '../../kube/types/meta.ts';
import { findDefaultClass, getStorageClassName, type StorageClass } from '../../kube/types/storage.ts';
import type { AdmissionPlugin } from '../registry/admission.ts';
import type { Store } from '../storage/store.ts';

/** Gives a new PVC that names neither a class nor a volume the default StorageClass, so that quotas and policies see it. */
export function defaultStorageClass(store: Store): AdmissionPlugin {
  return {
    reinvoke: true,
    mutate({ operation, kind, object }) {
      if (operation !== 'CREATE' || kind.name !== 'persistentvolumeclaims' || !object) return undefined;
      const pvc: PersistentVolumeClaim = object;
      if (getStorageClassName(pvc) !== undefined || pvc.spec?.volumeName) return undefined;
      const found = findDefaultClass(store.objects('storageclasses.storage.k8s.io') as Stored<StorageClass>[]);
      return found && { ...pvc, spec: { ...pvc.spec, storageClassName: found.metadata.name } };
    },
  };
}
