import type { Manager } from '../../client/controller/manager.ts';
import { startPlanController } from '../../client/controller/plan-controller.ts';
import { ENDPOINTS, PODS, SERVICES } from '../../kube/types/core.ts';
import { ENDPOINT_SLICES } from '../../kube/types/discovery.ts';
import { keyOf } from '../../kube/types/object-meta.ts';
import { planEndpoints, selectsPod } from './plan.ts';

/**
 * Lists the Pods that each Service selects in its EndpointSlices and its Endpoints. It does the work of three upstream
 * controllers: endpointslice, endpoint and endpointslicemirroring.
 */
export async function startEndpointSliceController(manager: Manager): Promise<void> {
  const [services, slices, endpoints, pods] = await manager.informers(SERVICES, ENDPOINT_SLICES, ENDPOINTS, PODS);
  const controller = await startPlanController(manager, {
    name: 'endpoint-slice-controller',
    type: SERVICES,
    plan: (service) => ({
      writes: planEndpoints(service, {
        pods: pods.list(service.metadata.namespace),
        slices: slices.controlledBy(service),
        endpoints: endpoints.getByKey(keyOf(service)),
      }),
    }),
  });
  controller
    .owns(slices)
    .watches(endpoints, (object) => [keyOf(object)])
    .watches(pods, (pod) => {
      const candidates = services.list(pod.metadata.namespace);
      return candidates.filter((service) => selectsPod(service, pod)).map(keyOf);
    });
}
