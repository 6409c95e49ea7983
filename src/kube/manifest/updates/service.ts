import type { Field } from '../field.ts';
import type { Service } from '../kinds.ts';

/** The caller first copies what the server had allocated, such as `clusterIP`, into an object that lacks it. */
export function checkServiceChange(service: Field<Service>, { spec: before = {} }: Service): void {
  const spec = service.at('spec').or({});
  const now = spec.value;
  if (now.type === 'ExternalName' || before.type === 'ExternalName') return;
  const headless = now.clusterIP === 'None' && before.clusterIP === 'None';
  for (const key of headless ? [] : (['clusterIPs', 'ipFamilies'] as const)) {
    for (const [index, item] of spec.list(key).entries()) {
      if (item.value !== (before[key]?.[index] ?? item.value)) item.invalid('may not change once set');
    }
  }
  if (now.type !== 'LoadBalancer' || before.type !== 'LoadBalancer') return;
  if (now.loadBalancerClass !== before.loadBalancerClass)
    spec.at('loadBalancerClass').invalid('may not change once set');
  const local = now.externalTrafficPolicy === 'Local' && before.externalTrafficPolicy === 'Local';
  if (local && now.healthCheckNodePort !== before.healthCheckNodePort)
    spec.at('healthCheckNodePort').forbidden('field is immutable');
}
