// The entry point of the API server, lxpod's counterpart of kube-apiserver. A request passes through these directories:
//
//   server/ (TLS) → endpoints/ (authn/, authz/, flow control, handlers) → registry/ (admission/, validation) → storage/
import type { Duplex } from 'node:stream';
import { settleAll } from '../../base/concurrency.ts';
import type { KeyPair } from '../../base/x509.ts';
import type { LoopbackClient } from '../../client/controller/loopback.ts';
import type { QuotaUsage } from '../../client/controller/quota-usage.ts';
import type { AddonKind } from '../../kube/machinery/schema/catalog.ts';
import type { ApiServiceSpec } from '../../kube/types/apiregistration.ts';
import type { Secret, ServiceAccount } from '../../kube/types/core.ts';
import { admissionPlugins } from '../admission/plugins.ts';
import { servePolicyKinds } from '../admission/policy/kinds.ts';
import { QuotaLedger } from '../admission/resourcequota/ledger.ts';
import type { ResponseDelay } from '../admission/wait-for-controllers.ts';
import { Aggregator } from '../aggregator/aggregator.ts';
import { authenticationConfig } from '../aggregator/front-proxy.ts';
import { loadSigningKey, ServiceAccountTokens } from '../authn/tokens.ts';
import type { Authenticator, UserInfo } from '../authn/user.ts';
import { RbacAuthorizer } from '../authz/rbac.ts';
import { ApiHandler } from '../endpoints/handler.ts';
import { localApiServices } from '../endpoints/handlers/discovery.ts';
import type { HandlerOptions } from '../endpoints/request/context.ts';
import type { AdmissionPlugin } from '../registry/admission.ts';
import { serveAddonKind, serveCustomResources } from '../registry/custom-resources.ts';
import { Kinds } from '../registry/kinds.ts';
import type { Registry } from '../registry/operation.ts';
import { WebhookClient } from '../remote/webhook-client.ts';
import { startEventExpiry } from '../storage/event-ttl.ts';
import type { StoreEvidence } from '../storage/inspect.ts';
import { Store } from '../storage/store.ts';
import { bootstrap, bootstrapPriorities, chooseServiceIp, reportLostFamilies } from './bootstrap.ts';
import { loadClientCertificates, loadInClusterCertificates } from './certificates.ts';
import { createLoopbackClient } from './loopback.ts';

interface ApiServerOptions extends Pick<HandlerOptions, 'pods' | 'metrics' | 'onWarning'> {
  /** Holds the store and the keys. Only one process can have it open. */
  readonly directory: string;
  /** Lets the server notice that its store is missing or outdated, in which case it refuses to start. */
  readonly evidence?: StoreEvidence;
  /** Further admission plugins, which run after the policies. */
  readonly admission?: readonly AdmissionPlugin[];
  /** Custom kinds to serve without a CRD. */
  readonly addonKinds?: readonly AddonKind[];
}

export interface ApiServer {
  /** Serves HTTP on a connection. Without `authenticate`, every request on it is from `system:admin`. */
  accept(socket: Duplex, authenticate?: Authenticator): void;
  /** Returns the user of a bearer token, if the token is valid for this API. */
  authenticateToken(token: string): Promise<UserInfo | undefined>;
  /** The server's certificate at the `kubernetes` Service. */
  readonly inClusterCertificate: KeyPair;
  /** Signs the kubelet's certificate too, so that Pods can verify it. */
  readonly inClusterAuthority: KeyPair;
  /** The authority of users' client certificates. */
  readonly clientCa: string;
  readonly rbac: RbacAuthorizer;
  readonly registry: Registry;
  /** What the controllers in this process need from the server. Their option types describe each member. */
  readonly controllerOptions: {
    readonly loopback: LoopbackClient;
    readonly quotaUsage: QuotaUsage;
    readonly rootCa: string;
    readonly serviceIp: string;
    readonly issueSecretToken: (account: ServiceAccount, secret: Secret) => Promise<string>;
    readonly signingAuthorities: { readonly client: KeyPair; readonly server: KeyPair };
    readonly authenticationConfig: Record<string, string>;
    readonly localApiServices: () => ApiServiceSpec[];
    readonly checkExtensionServer: Aggregator['check'];
  };
  /** Closes every connection, and waits for the writes that have begun. */
  close(): Promise<void>;
}

/** Opens the store and starts the API server. It doesn't listen: the caller passes connections to `accept`. */
export async function openApiServer(options: ApiServerOptions): Promise<ApiServer> {
  const store = await Store.open(options.directory, options.evidence);
  try {
    return await serve(store, options);
  } catch (error) {
    await store.close();
    throw error;
  }
}

async function serve(store: Store, options: ApiServerOptions): Promise<ApiServer> {
  const { directory, pods, admission: extra = [], addonKinds = [], metrics, onWarning } = options;
  const rbac = new RbacAuthorizer(store);
  const tokens = new ServiceAccountTokens(store, await loadSigningKey(directory));

  // The chain is filled in last, because some plugins need the registry.
  const admission: AdmissionPlugin[] = [];
  const registry = { store, kinds: new Kinds(), admission, webhookClient: new WebhookClient(store) };
  servePolicyKinds(registry.kinds);
  for (const addon of addonKinds) serveAddonKind(registry.kinds, addon);
  serveCustomResources(registry);
  const responseDelays: ResponseDelay[] = [];
  const loopback = createLoopbackClient(registry, responseDelays);
  const [certificates, { authority: clientAuthority, frontProxy }] = await settleAll(
    loadInClusterCertificates(directory, chooseServiceIp(loopback)),
    loadClientCertificates(directory),
  );
  const aggregator = new Aggregator(registry, frontProxy.client);
  const addonRoles = addonKinds.flatMap(({ clusterRoles = [] }) => clusterRoles);
  await bootstrap(loopback.withoutPolicies(), addonRoles, onWarning);
  await bootstrapPriorities(store, loopback);
  reportLostFamilies(loopback, onWarning);
  const quotas = new QuotaLedger(registry);
  admission.push(...(await admissionPlugins(registry, { directory, rbac, quotas, responseDelays, extra, onWarning })));

  const eventExpiry = startEventExpiry(store, onWarning);
  const handler = new ApiHandler({ registry, aggregator, rbac, tokens, pods, metrics, onWarning });
  return {
    accept: (socket, authenticate) => handler.accept(socket, authenticate),
    authenticateToken: async (token) => (await tokens.verify(token)).user,
    inClusterCertificate: certificates.server,
    inClusterAuthority: certificates.authority,
    clientCa: clientAuthority.cert,
    rbac,
    registry,
    controllerOptions: {
      loopback,
      quotaUsage: quotas,
      rootCa: certificates.authority.cert,
      serviceIp: certificates.address,
      issueSecretToken: (account, secret) => tokens.issue({ account, secret }),
      signingAuthorities: { client: clientAuthority, server: certificates.authority },
      authenticationConfig: authenticationConfig(clientAuthority.cert, frontProxy.ca),
      localApiServices: () => localApiServices(registry.kinds),
      checkExtensionServer: (apiService, signal) => aggregator.check(apiService, signal),
    },
    async close() {
      registry.webhookClient.close();
      aggregator.close();
      await Promise.all([handler.close(), eventExpiry.close()]);
      await store.close();
    },
  };
}
