import type * as k8s from '@kubernetes/client-node';
import { keyOf, namespacedType, type Wire } from './meta.ts';

// `endpoints` is optional here, because the API omits an empty list.
export type EndpointSlice = Omit<Wire<k8s.V1EndpointSlice>, 'endpoints'> & { endpoints?: Endpoint[] };
export type Endpoint = Partial<Wire<k8s.V1Endpoint>>;

export const ENDPOINT_SLICES = namespacedType<EndpointSlice>('discovery.k8s.io/v1', 'EndpointSlice');

/** The label that ties an EndpointSlice to its Service. */
export const SERVICE_NAME_LABEL = 'kubernetes.io/service-name';

/** Marks Endpoints whose writer also maintains their EndpointSlice. */
export const SKIP_MIRROR_LABEL = 'endpointslice.kubernetes.io/skip-mirror';

/** An endpoint without a `ready` condition counts as ready. */
export function isEndpointReady({ conditions }: Endpoint): boolean {
  return conditions?.ready !== false;
}

/** The key of the slice's Service, if it names one. It serves as an informer's index. */
export function serviceKeysOf({ metadata }: EndpointSlice): string[] {
  const name = metadata?.labels?.[SERVICE_NAME_LABEL];
  return name ? [keyOf({ metadata: { name, namespace: metadata.namespace } })] : [];
}
