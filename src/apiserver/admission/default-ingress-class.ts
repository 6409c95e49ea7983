import { withDefaultIngressClass } from '../../kube/admission/mutations.ts';
import type { AdmissionPlugin } from '../registry/admission.ts';
import type { Store } from '../storage/store.ts';

/** Gives a new Ingress the default IngressClass, and warns if there is no class at all. */
export function defaultIngressClass(store: Store): AdmissionPlugin {
  return {
    reinvoke: true,
    mutate({ operation, kind, object, warn }) {
      if (operation !== 'CREATE' || kind.name !== 'ingresses.networking.k8s.io' || !object) return undefined;
      const classes = store.objects('ingressclasses.networking.k8s.io');
      if (classes.length === 0)
        warn('there is no IngressClass: an Ingress has no effect until a controller is installed');
      return withDefaultIngressClass(object, classes);
    },
  };
}
