import { withDefaultStorageClass } from '../../kube/admission/mutations.ts';
import type { AdmissionPlugin } from '../registry/admission.ts';
import type { Store } from '../storage/store.ts';

/** Gives a new PVC the default StorageClass, so that quotas and policies see it. An older PVC gets it from the volume controller. */
export function defaultStorageClass(store: Store): AdmissionPlugin {
  return {
    reinvoke: true,
    mutate({ operation, kind, object }) {
      if (operation !== 'CREATE' || kind.name !== 'persistentvolumeclaims' || !object) return undefined;
      return withDefaultStorageClass(object, store.objects('storageclasses.storage.k8s.io'));
    },
  };
}
