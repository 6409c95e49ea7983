// The TLS endpoint of the kubelet's server. As in a cluster, the API server authenticates and authorizes its clients.
import type { Duplex } from 'node:stream';
import type { Paths } from '../../base/host/paths.ts';
import { issueCertificate } from '../../base/x509.ts';
import type { KubeletAuthorizer } from '../../client/pod-access.ts';
import { ADMIN_USER, type Authenticator, nodeUser } from '../authn/user.ts';
import { loadCredentials } from './certificates.ts';
import { type Listener, type ListenerOptions, listenTls } from './listener.ts';
import type { ApiServer } from './server.ts';

interface KubeletEndpointOptions extends Pick<ListenerOptions, 'address' | 'intercept' | 'onWarning'> {
  readonly paths: Paths;
  readonly node: { readonly name: string; readonly ips: readonly string[] };
  readonly accept: (connection: Duplex, authorize: KubeletAuthorizer) => void;
}

/** Its certificate is for the Node's name and addresses, from the authority that Pods trust. It is never stored. */
export function listenForKubelet(api: ApiServer, options: KubeletEndpointOptions): Promise<Listener> {
  const { paths, node } = options;
  const certificates: ListenerOptions['certificates'] = async () => {
    const subject = `O=system:nodes\nCN=${nodeUser(node.name).name}`;
    const names = { dnsNames: [node.name], ipAddresses: node.ips };
    const { ca } = await loadCredentials(paths);
    return { ca, ...issueCertificate({ issuer: api.inClusterAuthority, subject, usage: 'server', ...names }) };
  };
  const accept = (connection: Duplex, authenticate: Authenticator = () => ADMIN_USER): void =>
    options.accept(connection, async (request, { verb, subresources }) => {
      const user = await authenticate(request);
      if (!user) return undefined;
      const attributes = { user, verb, group: '', resource: 'nodes', name: node.name };
      const allowed = subresources.some((subresource) => api.rbac.authorize({ ...attributes, subresource }).allowed);
      return { user: user.name, allowed };
    });
  return listenTls({ ...options, api: { ...api, accept }, certificates });
}
