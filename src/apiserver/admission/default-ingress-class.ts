import { withDefaultIngressClass } from '../../kube/admission/mutations.ts';
import { explainMissingClass, TRAEFIK_HINT } from '../../kube/machinery/k3s-hints.ts';
import type { Ingress } from '../../kube/types/networking.ts';
import type { AdmissionPlugin } from '../registry/admission.ts';
import type { Store } from '../storage/store.ts';

/** Gives a new Ingress the default IngressClass, and warns if its class doesn't exist. */
export function defaultIngressClass(store: Store): AdmissionPlugin {
  return {
    reinvoke: true,
    mutate({ operation, kind, object, warn }) {
      if (operation !== 'CREATE' || kind.name !== 'ingresses.networking.k8s.io' || !object) return undefined;
      const classes = store.objects('ingressclasses.networking.k8s.io');
      const name = (object as Ingress).spec?.ingressClassName;
      if (classes.length === 0)
        warn(`there is no IngressClass: an Ingress has no effect until a controller is installed. ${TRAEFIK_HINT}`);
      else if (name && !classes.some(({ metadata }) => metadata?.name === name))
        warn(
          `there is no IngressClass "${name}" ${explainMissingClass(classes, name === 'traefik' ? TRAEFIK_HINT : '')}`,
        );
      return withDefaultIngressClass(object, classes);
    },
  };
}
