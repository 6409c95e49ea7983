import type { Field } from '../field.ts';
import type { Service } from '../kinds.ts';

/** The caller first copies what the server had allocated, such as `clusterIP`, into an object that lacks it. */
export function validateServiceUpdate(service: Field<Service>, { spec: before = {} }: Service): void {
  const spec = service.at('spec').or({});
  const after = spec.value;
  if (after.type === 'ExternalName' || before.type === 'ExternalName') return;
  const headless = after.clusterIP === 'None' && before.clusterIP === 'None';
  for (const key of headless ? [] : (['clusterIPs', 'ipFamilies'] as const)) {
    for (const [index, item] of spec.list(key).entries()) {
      if (item.value !== (before[key]?.[index] ?? item.value)) item.invalid('may not change once set');
    }
  }
  if (after.type !== 'LoadBalancer' || before.type !== 'LoadBalancer') return;
  if (after.loadBalancerClass !== before.loadBalancerClass)
    spec.at('loadBalancerClass').invalid('may not change once set');
  const local = after.externalTrafficPolicy === 'Local' && before.externalTrafficPolicy === 'Local';
  if (local && after.healthCheckNodePort !== before.healthCheckNodePort)
    spec.at('healthCheckNodePort').forbidden('field is immutable');
}
