// Hands the group versions of APIServices to their extension servers, like kube-aggregator. Only a request for such a
// group version ever waits for its server: discovery answers from what the last availability check has read.
import type { IncomingMessage } from 'node:http';
import { Agent, get } from 'node:https';
import type { SecureContextOptions } from 'node:tls';
import { withTimeout } from '../../base/concurrency.ts';
import { errorMessage, LxpodError } from '../../base/errors.ts';
import { getOwn, isObject, tryParseJson } from '../../base/json.ts';
import { joinHostPort } from '../../base/net.ts';
import type { KeyPair } from '../../base/x509.ts';
import { decode } from '../../kube/machinery/decode/decode.ts';
import {
  API_SERVICES_RESOURCE,
  type ApiResourceList,
  type ApiService,
  apiServiceName,
  isAvailable,
  isRemote,
  type RemoteApiService,
} from '../../kube/types/apiregistration.ts';
import { MASTERS_GROUP, REVIEW_GROUPS } from '../../kube/types/auth.ts';
import type { KubeObject } from '../../kube/types/meta.ts';
import type { UserInfo } from '../authn/user.ts';
import { LIMITS } from '../limits.ts';
import type { Registry } from '../registry/operation.ts';
import { apiServiceStrategy } from '../registry/strategies/api-service.ts';
import type { Backend } from '../remote/reverse-proxy.ts';
import { resolveService } from '../remote/service-resolver.ts';
import { readResponse } from '../remote/webhook-client.ts';
import { identityHeaders } from './front-proxy.ts';

/** What an extension server offers. */
export interface RemoteDiscovery {
  readonly resources: ApiResourceList['resources'];
  readonly hasOpenApi: boolean;
}

const AGGREGATOR_USER: UserInfo = { name: 'system:kube-aggregator', groups: [MASTERS_GROUP] };
const RESOURCE_LIST = { schema: { $ref: 'io.k8s.apimachinery.pkg.apis.meta.v1.APIResourceList' } };
const CHECK_TIMEOUT_MS = 5000;
/** Well below the 90 seconds after which a Go server closes an idle connection. */
const IDLE_TIMEOUT_MS = 45_000;

export class Aggregator {
  readonly #registry: Registry;
  readonly #frontProxy: KeyPair;
  /** It keeps connections apart by address, server name and CA, so one is never reused under another's trust. */
  readonly #agent = new Agent({ keepAlive: true, timeout: IDLE_TIMEOUT_MS, maxFreeSockets: 25 });
  /** By the APIService's name. */
  readonly #discovered = new Map<string, RemoteDiscovery>();

  /** `frontProxy` is the client certificate for whose sake an extension server believes the `X-Remote-*` headers. */
  constructor(registry: Registry, frontProxy: KeyPair) {
    this.#registry = registry;
    this.#frontProxy = frontProxy;
    const { store, kinds } = registry;
    const kind = kinds.byName(API_SERVICES_RESOURCE);
    if (kind)
      kinds.add(
        kind,
        apiServiceStrategy((group, version) => this.#isReserved(group, version)),
      );
    store.subscribe(({ key, after }) => {
      if (!after && key.resource === API_SERVICES_RESOURCE) this.#discovered.delete(key.name);
    });
  }

  /** The APIServices that have an extension server. */
  list(): RemoteApiService[] {
    return this.#registry.store.objects(API_SERVICES_RESOURCE).filter((object) => this.#isDelegated(object));
  }

  /** The APIService of a group version, local or not. */
  get(group: string, version: string): ApiService | undefined {
    const key = { resource: API_SERVICES_RESOURCE, namespace: '', name: apiServiceName({ group, version }) };
    const apiService: ApiService | undefined = this.#registry.store.get(key)?.object;
    return apiService?.spec?.version === version ? apiService : undefined;
  }

  /** Returns the APIService whose server answers this path, if there is one. */
  route(path: string): RemoteApiService | undefined {
    const [, group, version] = /^(?:\/openapi\/v3)?\/apis\/([^/]+)\/([^/]+)/.exec(path) ?? [];
    const apiService = group && version && this.get(group, version);
    return apiService && this.#isDelegated(apiService) ? apiService : undefined;
  }

  /** Returns nothing while the server is unavailable. */
  discovery(apiService: RemoteApiService): RemoteDiscovery | undefined {
    return isAvailable(apiService) ? this.#discovered.get(apiServiceName(apiService.spec)) : undefined;
  }

  /** How to reach the extension server on behalf of `user`. Throws if its Service has no ready endpoint. */
  backend({ spec }: RemoteApiService, user: UserInfo): Backend & SecureContextOptions {
    const { service, caBundle, insecureSkipTLSVerify } = spec;
    return {
      ...resolveService(this.#registry.store, service),
      ...this.#frontProxy,
      // As in Go, each certificate of the bundle is trusted, also if it isn't a root.
      ...(caBundle && { ca: Buffer.from(caBundle, 'base64'), allowPartialTrustChain: true }),
      protocol: 'https:',
      agent: this.#agent,
      servername: `${service.name}.${service.namespace}.svc`,
      rejectUnauthorized: !insecureSkipTLSVerify,
      headers: identityHeaders(user),
    };
  }

  /** Reads what the extension server offers, for `discovery`. Throws, with the message for the condition, if it can't. */
  async check(apiService: RemoteApiService, signal: AbortSignal): Promise<void> {
    const { group, version } = apiService.spec;
    if (this.#isReserved(group, version))
      throw new LxpodError('invalid', 'a built-in API cannot be handed to another server');
    const backend = this.backend(apiService, AGGREGATOR_USER);
    const root = `apis/${group}/${version}`;
    const [list, index] = await Promise.all([
      getJson({ ...backend, path: `/${root}` }, signal),
      getJson({ ...backend, path: '/openapi/v3' }, signal).catch(() => undefined),
    ]);
    // Decoding drops values of the wrong type, for which clients would reject the discovery of every group.
    const { resources = [] } = decode<KubeObject & Partial<ApiResourceList>>(list, RESOURCE_LIST).object;
    const hasOpenApi = isObject(index) && isObject(index.paths) && getOwn(index.paths, root) !== undefined;
    this.#discovered.set(apiServiceName(apiService.spec), { resources, hasOpenApi });
  }

  close(): void {
    this.#agent.destroy();
  }

  #isDelegated(object: KubeObject): object is RemoteApiService {
    return isRemote(object) && !this.#isReserved(object.spec.group, object.spec.version);
  }

  /** The daemon's own controllers depend on the built-in APIs. The resource metrics are not among these kinds. */
  #isReserved(group: string, version: string): boolean {
    const { kinds } = this.#registry;
    const isOfBuiltInKind = kinds
      .all()
      .some((kind) => kind.group === group && kind.version === version && kinds.isBuiltIn(kind.name));
    return isOfBuiltInKind || REVIEW_GROUPS.includes(group);
  }
}

function getJson(backend: Backend, outer: AbortSignal): Promise<unknown> {
  const url = `https://${joinHostPort(backend.host ?? '', backend.port ?? '')}${backend.path}`;
  return withTimeout(CHECK_TIMEOUT_MS, outer, async (signal) => {
    try {
      const response = await new Promise<IncomingMessage>((resolve, reject) =>
        get({ ...backend, headers: { ...backend.headers, accept: 'application/json' }, signal }, resolve).on(
          'error',
          reject,
        ),
      );
      const text = await readResponse(response, LIMITS.bodyBytes);
      if (response.statusCode !== 200) throw new Error(`bad status from ${url}: ${response.statusCode}`);
      return tryParseJson(text);
    } catch (cause) {
      const reason = signal.aborted ? 'context deadline exceeded' : errorMessage(cause);
      throw new LxpodError('unavailable', `failing or missing response from ${url}: ${reason}`, { cause });
    }
  });
}
