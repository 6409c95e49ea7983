import type { Duplex } from 'node:stream';
import type { DeletionHolds } from '../../base/state/deletion-hold.ts';
import type { KeyPair } from '../../base/x509.ts';
import type { PodAccess } from '../../client/pod-access.ts';
import type { Metrics } from '../../cmd/daemon/metrics/metrics.ts';
import type { AddonKind } from '../../kube/machinery/schema/catalog.ts';
import { admissionPlugins } from '../admission/plugins.ts';
import { servePolicyKinds } from '../admission/policy/kinds.ts';
import { loadSigningKey, ServiceAccountTokens } from '../authn/tokens.ts';
import type { AuthenticatedUser, Authenticator } from '../authn/user.ts';
import { RbacAuthorizer } from '../authz/rbac.ts';
import { ApiHandler } from '../endpoints/handler.ts';
import { DEFAULT_LIMITS, type Limits } from '../limits.ts';
import { serveAddonKind } from '../registry/addon-kinds.ts';
import type { AdmissionPlugin } from '../registry/admission-plugin.ts';
import { createObject } from '../registry/create.ts';
import { serveCustomResources } from '../registry/custom-resources.ts';
import { readObject } from '../registry/decode.ts';
import { Kinds } from '../registry/kinds.ts';
import { internalOperation, type Registry } from '../registry/operation.ts';
import { namespaceKey, SYSTEM_NAMESPACES } from '../registry/strategies/namespace.ts';
import { expireEvents } from '../storage/event-ttl.ts';
import type { StoreEvidence } from '../storage/inspect.ts';
import { Store } from '../storage/store.ts';
import { loadInClusterCertificates } from './certificates.ts';
import { Collector } from './collector.ts';
import { apiAddressIn } from './upkeep/api-service.ts';
import { startUpkeep } from './upkeep/start.ts';

export interface ApiServerOptions {
  /** Where the store is. One process has it open at a time. */
  readonly directory: string;
  /** What shows that a store which is missing or outdated must not be used. */
  readonly traces?: StoreEvidence;
  /** Throws `unavailable`, with the reason, while Pods can't be reached. */
  readonly pods: () => PodAccess;
  /** A deleted Namespace is not emptied while this says so. */
  readonly areDeletionsHeld?: DeletionHolds;
  /** Further plugins for the admission chain. They run after the policies. */
  readonly admission?: readonly AdmissionPlugin[];
  /** For tests. It then begins with no object but the system's Namespaces, and gives a Pod nothing from its account. */
  readonly isBare?: boolean;
  /** Custom kinds to serve without a CRD. */
  readonly addonKinds?: readonly AddonKind[];
  readonly limits?: Partial<Limits>;
  /** Served at `/metrics`. */
  readonly metrics?: Metrics;
  /** Hears of failures that are no client's fault. */
  readonly onWarning: (error: unknown) => void;
}

export interface ApiServer {
  /** Serves a connection. Without `authenticate`, its peer is root: leave it out only where that is known. */
  accept(socket: Duplex, authenticate?: Authenticator): void;
  /** Whose token this is, if it is good for the API. */
  authenticateToken(token: string): Promise<AuthenticatedUser | undefined>;
  /** The certificate with which it answers at the `kubernetes` Service. */
  readonly inClusterCertificate: KeyPair | undefined;
  /** Ends every connection, and waits for the writes that have begun. */
  close(): Promise<void>;
}

/** Kubernetes' API for one machine. The caller listens, and hands it the connections. */
export async function openApiServer(options: ApiServerOptions): Promise<ApiServer> {
  const limits = { ...DEFAULT_LIMITS, ...options.limits };
  const store = await Store.open(options.directory, limits, options.traces);
  try {
    return await serve(store, limits, options);
  } catch (error) {
    await store.close();
    throw error;
  }
}

async function serve(store: Store, limits: Limits, options: ApiServerOptions): Promise<ApiServer> {
  const { directory, pods, admission: extra = [], isBare, metrics, onWarning } = options;
  const rbac = new RbacAuthorizer(store);
  const tokens = new ServiceAccountTokens(store, await loadSigningKey(directory));
  const certificates = isBare ? undefined : await loadInClusterCertificates(directory, apiAddressIn(store));
  const admission: AdmissionPlugin[] = [];
  const registry = { store, kinds: new Kinds(), admission };
  servePolicyKinds(registry.kinds);
  for (const addon of options.addonKinds ?? []) serveAddonKind(registry.kinds, addon);
  serveCustomResources(registry);
  await createSystemNamespaces(registry);
  const upkeep = certificates && (await startUpkeep(registry, { tokens, certificates, onWarning }));
  // The objects that the API can't do without are there. All that follows passes the chain.
  admission.push(...(await admissionPlugins(registry, { directory, rbac, upkeep, extra, onWarning })));
  const collector = new Collector(registry, onWarning, options.areDeletionsHeld);
  const stopExpiry = expireEvents(store, limits, onWarning);

  metrics?.addPods(() => [...store.entries('pods')].map(({ object }) => object));
  const server = new ApiHandler({
    registry,
    pods,
    rbac,
    tokens,
    limits,
    metrics,
    onWarning,
  });
  return {
    accept: (socket, authenticate) => server.accept(socket, authenticate),
    authenticateToken: async (token) => (await tokens.verify(token)).user,
    inClusterCertificate: certificates?.server,
    async close() {
      stopExpiry();
      await server.close();
      await collector.close();
      await upkeep?.close();
      await store.close();
    },
  };
}

async function createSystemNamespaces(registry: Registry): Promise<void> {
  const missing = SYSTEM_NAMESPACES.map(namespaceKey).filter((key) => !registry.store.get(key));
  const creations = missing.map((key) => {
    const operation = internalOperation(registry, key);
    return createObject(operation, readObject(operation, { metadata: { name: key.name } }, 'body'));
  });
  await Promise.all(creations);
}
