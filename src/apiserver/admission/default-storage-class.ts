import { withDefaultStorageClass } from '../../kube/admission/mutations.ts';
import { Field } from '../../kube/machinery/field.ts';
import { explainMissingClass, findHintedClasses } from '../../kube/machinery/k3s-hints.ts';
import { getStorageClassName } from '../../kube/types/storage.ts';
import type { AdmissionPlugin } from '../registry/admission.ts';
import type { Store } from '../storage/store.ts';

const CLASSES = 'storageclasses.storage.k8s.io';

/**
 * Gives a new PVC the default StorageClass, so that quotas and policies see it. An older PVC gets it from the volume
 * controller. Warns about a missing class that is well known: any other name may only pair a claim with a user's volume.
 */
export function defaultStorageClass(store: Store): AdmissionPlugin {
  return {
    reinvoke: true,
    mutate({ operation, kind, object }) {
      if (operation !== 'CREATE' || kind.name !== 'persistentvolumeclaims' || !object) return undefined;
      return withDefaultStorageClass(object, store.objects(CLASSES));
    },
    validate({ operation, subresource, object, warn }) {
      if (operation !== 'CREATE' || subresource || !object) return;
      for (const { field, name, hint } of findHintedClasses(new Field(object))) {
        const classes = store.objects(CLASSES);
        const hasVolume = store.objects('persistentvolumes').some((pv) => getStorageClassName(pv) === name);
        if (!hasVolume && !classes.some(({ metadata }) => metadata?.name === name))
          warn(`${field.name}: there is no StorageClass "${name}" ${explainMissingClass(classes, hint)}`);
      }
    },
  };
}
