import { isDeepStrictEqual } from 'node:util';
import { errorMessage } from '../../base/errors.ts';
import type { LoopbackClient, LoopbackOptions } from '../../client/controller/loopback.ts';
import type { Manager } from '../../client/controller/manager.ts';
import type { Result } from '../../client/controller/work-queue.ts';
import { setConditions } from '../../kube/machinery/conditions.ts';
import {
  API_SERVICES_RESOURCE,
  type ApiService,
  isRemote,
  LOCAL_CONDITION,
  type RemoteApiService,
} from '../../kube/types/apiregistration.ts';
import type { Service } from '../../kube/types/core.ts';
import { type EndpointSlice, isEndpointReady, SERVICE_NAME_LABEL } from '../../kube/types/discovery.ts';
import { ENDPOINT_SLICES_RESOURCE, type KeyedObject } from '../../kube/types/object-key.ts';

export interface AvailabilityOptions extends LoopbackOptions {
  /** Reads an extension server's discovery document, and throws if that fails. */
  readonly checkExtensionServer: (apiService: RemoteApiService, signal: AbortSignal) => Promise<void>;
}

type Condition = typeof LOCAL_CONDITION;

/** How soon a server that has endpoints is checked again. Any other change of its availability is watched. */
const CHECK_INTERVALS_MS: Readonly<Record<string, number>> = { Passed: 30_000, FailedDiscoveryCheck: 5000 };
/** Each goes to a random endpoint, so that one bad replica doesn't make the whole API unavailable. */
const RETRIES = 4;
/** A check may wait for a dead server, which must not delay the others. */
const WORKERS = 64;

/** Keeps each APIService's condition `Available`. The API forwards requests only while it is true. */
export async function startAvailabilityController(manager: Manager, options: AvailabilityOptions): Promise<void> {
  const client = options.loopback.withoutPolicies();
  const check = async (apiService: RemoteApiService): Promise<Condition> => {
    const attempt = (): Promise<void> => options.checkExtensionServer(apiService, manager.signal);
    try {
      await attempt().catch(() => Promise.any(Array.from({ length: RETRIES }, attempt)));
      return { type: 'Available', status: 'True', reason: 'Passed', message: 'all checks passed' };
    } catch (error) {
      return unavailable('FailedDiscoveryCheck', errorMessage((error as AggregateError).errors[0]));
    }
  };
  const reconcile = async (name: string): Promise<Result | void> => {
    const current = client.get({ resource: API_SERVICES_RESOURCE, namespace: '', name });
    if (!current) return;
    const apiService: ApiService = current.object;
    const condition = isRemote(apiService)
      ? (checkService(client, apiService) ?? (await check(apiService)))
      : withoutServer(apiService);
    if (manager.signal.aborted) return;
    const conditions = setConditions(apiService.status?.conditions, [condition]);
    if (!isDeepStrictEqual(conditions, apiService.status?.conditions))
      await client.update(current, () => ({ ...apiService, status: { conditions } }), 'status');
    return { requeueAfterMs: CHECK_INTERVALS_MS[condition.reason] };
  };
  const usersOf = (namespace: string, name: string | undefined): string[] =>
    client.list(API_SERVICES_RESOURCE).flatMap(({ key, object }) => {
      const service = (object as ApiService).spec?.service;
      return service?.namespace === namespace && service.name === name ? key.name : [];
    });
  manager
    .controller({ subject: 'APIService', reconcile, workers: WORKERS })
    .watches(client.source(API_SERVICES_RESOURCE), ({ key }) => [key.name])
    .watches(client.source('services'), ({ key }) => usersOf(key.namespace, key.name))
    .watches(client.source(ENDPOINT_SLICES_RESOURCE), (slice) => usersOf(slice.key.namespace, serviceOf(slice)));
}

/** Only an APIService that an earlier release stored can be invalid. */
function withoutServer({ spec }: ApiService): Condition {
  return spec?.service
    ? unavailable('Invalid', 'the APIService is not valid; delete it and create it again')
    : LOCAL_CONDITION;
}

/** Returns the condition if the Service already shows that the server can't be reached. */
function checkService(client: LoopbackClient, { spec }: RemoteApiService): Condition | undefined {
  const { namespace, name, port = 443 } = spec.service;
  const subject = `service/${name} in "${namespace}"`;
  const service: Service | undefined = client.get({ resource: 'services', namespace, name })?.object;
  if (!service) return unavailable('ServiceNotFound', `${subject} is not present`);
  if (service.spec?.type === 'ExternalName') return undefined;
  const servicePort = service.spec?.ports?.find((each) => each.port === port);
  if (!servicePort) return unavailable('ServicePortError', `${subject} is not listening on port ${port}`);

  const portName = servicePort.name ?? '';
  const slices = client
    .list(ENDPOINT_SLICES_RESOURCE)
    .filter((slice) => slice.key.namespace === namespace && serviceOf(slice) === name)
    .map(({ object }): Partial<EndpointSlice> => object);
  if (slices.length === 0) return unavailable('EndpointsNotFound', `cannot find endpointslices for ${subject}`);
  if (
    slices.some(
      ({ endpoints, ports }) => endpoints?.some(isEndpointReady) && ports?.some((each) => each.name === portName),
    )
  )
    return undefined;
  return unavailable(
    'MissingEndpoints',
    `endpointslices for ${subject} have no addresses with port name "${portName}"`,
  );
}

function serviceOf({ object }: KeyedObject): string | undefined {
  return object.metadata?.labels?.[SERVICE_NAME_LABEL];
}

function unavailable(reason: string, message: string): Condition {
  return { type: 'Available', status: 'False', reason, message };
}
