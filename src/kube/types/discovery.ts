import type * as k8s from '@kubernetes/client-node';
import type { Service } from './core.ts';
import { namespacedType, type Wire } from './meta.ts';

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

/** The IPv4 EndpointSlices of a Service, among `slices`. */
export function slicesOf({ metadata }: Service, slices: readonly EndpointSlice[]): EndpointSlice[] {
  return slices.filter(
    (slice) =>
      slice.metadata?.namespace === metadata?.namespace &&
      slice.metadata?.labels?.[SERVICE_NAME_LABEL] === metadata?.name &&
      slice.addressType === 'IPv4',
  );
}
