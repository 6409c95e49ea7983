import { findDefaultPriorityClass, withPriority, withSpecFields } from '../../kube/admission/scheduling.ts';
import type { Pod } from '../../kube/types/core.ts';
import { findSystemPriorityClass, PRIORITY_CLASSES, type PriorityClass } from '../../kube/types/scheduling.ts';
import { forbidden } from '../errors.ts';
import { type AdmissionPlugin, denial } from '../registry/admission.ts';
import type { Store } from '../storage/store.ts';

/** Resolves a new Pod's PriorityClass, allows only one default class, and protects the system classes. */
export function priority(store: Store): AdmissionPlugin {
  const listClasses = (): PriorityClass[] => store.objects(PRIORITY_CLASSES) as PriorityClass[];
  return {
    reinvoke: true,
    setsCompleteValues: true,
    mutate(request) {
      const { kind, subresource, assumed } = request;
      const { object: pod, old }: { object?: Pod; old?: Pod } = request;
      if (kind.name !== 'pods' || subresource || !pod) return undefined;
      // A client that replaces a Pod needn't repeat what admission has set.
      if (old) {
        const { priority = old.spec?.priority, preemptionPolicy = old.spec?.preemptionPolicy } = pod.spec ?? {};
        return withSpecFields(pod, { priority, preemptionPolicy });
      }
      const result = withPriority(
        pod,
        listClasses().concat((assumed?.priorityClass as PriorityClass | undefined) ?? []),
      );
      if (typeof result === 'string') throw denial(request, result);
      return result;
    },
    validate({ operation, kind, name, object, old }) {
      if (kind.name !== PRIORITY_CLASSES) return;
      if (operation === 'DELETE' && findSystemPriorityClass(name))
        throw forbidden(kind, name, 'this is a system priority class and cannot be deleted');
      const [isDefault, wasDefault] = [object, old].map((each) => (each as PriorityClass | undefined)?.globalDefault);
      const other = isDefault && !wasDefault && findDefaultPriorityClass(listClasses())?.metadata?.name;
      if (other)
        throw forbidden(kind, name, `PriorityClass ${other} is already marked as default. Only one default can exist`);
    },
  };
}
