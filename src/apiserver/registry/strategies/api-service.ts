import { Field } from '../../../kube/machinery/field.ts';
import { setConditions } from '../../../kube/machinery/conditions.ts';
import { type ApiService, isAutoManaged, LOCAL_CONDITION } from '../../../kube/types/apiregistration.ts';
import { METRICS_GROUP } from '../../../kube/types/metrics.ts';
import type { Strategy } from './strategy.ts';

/** `isReserved` says whether the daemon itself depends on a group version, which no extension server may then take. */
export function apiServiceStrategy(isReserved: (group: string, version: string) => boolean): Strategy<ApiService> {
  return {
    prepareForCreate: (apiService) =>
      apiService.spec?.service
        ? apiService
        : { ...apiService, status: { conditions: setConditions([], [LOCAL_CONDITION]) } },
    validate(apiService, old) {
      const root = new Field(apiService);
      const { group = '', version = '', service } = apiService.spec ?? {};
      if (service && !old?.spec?.service && isReserved(group, version))
        root.at('spec').at('service').forbidden('a built-in API cannot be handed to another server');
      return root.errors;
    },
    // Charts bring metrics-server, and with it an APIService of this name.
    isPlaceholder: (apiService) => isAutoManaged(apiService) && apiService.spec?.group === METRICS_GROUP,
  };
}
