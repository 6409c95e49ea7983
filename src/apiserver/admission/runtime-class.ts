import { checkOverhead, withRuntimeClass } from '../../kube/admission/scheduling.ts';
import type { Pod } from '../../kube/types/core.ts';
import { RUNTIME_CLASSES, type RuntimeClass } from '../../kube/types/scheduling.ts';
import { type AdmissionPlugin, type AdmissionRequest, denial } from '../registry/admission.ts';
import type { Store } from '../storage/store.ts';

/** Applies a new Pod's RuntimeClass to it. Denies the Pod if the class is missing, or if the two conflict. */
export function runtimeClass(store: Store): AdmissionPlugin {
  const getClass = (request: AdmissionRequest, { spec }: Pod): RuntimeClass | undefined => {
    const name = spec?.runtimeClassName;
    if (name === undefined) return undefined;
    const found =
      store.get({ resource: RUNTIME_CLASSES, namespace: '', name })?.object ?? request.assumed?.runtimeClass;
    if (!found) throw denial(request, `pod rejected: RuntimeClass "${name}" not found`);
    return found as RuntimeClass;
  };
  return {
    reinvoke: true,
    mutate(request) {
      const pod = getNewPod(request);
      const found = pod && getClass(request, pod);
      const result = found && withRuntimeClass(pod, found);
      if (typeof result === 'string') throw denial(request, result);
      return result;
    },
    validate(request) {
      const pod = getNewPod(request);
      const mismatch = pod && checkOverhead(pod, getClass(request, pod));
      if (mismatch) throw denial(request, mismatch);
    },
  };
}

function getNewPod({ operation, kind, subresource, object }: AdmissionRequest): Pod | undefined {
  return operation === 'CREATE' && kind.name === 'pods' && !subresource ? object : undefined;
}
