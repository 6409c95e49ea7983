// The API server's two TLS endpoints. The daemon itself listens on the Unix sockets.
import { rm } from 'node:fs/promises';
import { clusterNetwork, findStack } from '../../base/cluster-network.ts';
import { errorMessage, LxpodError } from '../../base/errors.ts';
import type { Paths } from '../../base/host/paths.ts';
import { familyOf } from '../../base/ip.ts';
import type { HostPort } from '../../base/net.ts';
import type { KeyPair } from '../../base/x509.ts';
import { addressFile, DEFAULT_ADDRESS, recordAddress } from './address.ts';
import { loadCredentials } from './certificates.ts';
import { type Listener, type ListenerOptions, listenTls } from './listener.ts';
import type { ApiServer } from './server.ts';

interface EndpointOptions extends Pick<ListenerOptions, 'api' | 'onWarning'> {
  readonly paths: Paths;
  /** By default `DEFAULT_ADDRESS`, or a free loopback port if that one is in use. */
  readonly address?: HostPort;
}

/** Serves the API to kubectl and other external clients. The certificates are loaded when the first client connects. */
export async function serveExternal({ api, paths, address, onWarning }: EndpointOptions): Promise<Listener> {
  const certificates: ListenerOptions['certificates'] = async () => {
    const { ca, server } = await loadCredentials(paths);
    return { ca, ...server };
  };
  const listenAt = ({ host, port }: HostPort): Promise<Listener> =>
    listenTls({ api, address: { host, port }, certificates, onWarning }).catch((cause: unknown) => {
      const message = `cannot serve the API on ${host}, port ${port}: ${errorMessage(cause)}`;
      throw new LxpodError('failed', message, { hint: 'Choose another address with --api-address.', cause });
    });
  const wanted = address ?? DEFAULT_ADDRESS;
  const listener = await listenAt(wanted).catch((error: unknown) => {
    if (address) throw error;
    return listenAt({ ...wanted, port: 0 });
  });
  const { host, port } = listener;
  await recordAddress(paths, { host, port, isStandIn: port !== wanted.port });
  return {
    host,
    port,
    async close() {
      await listener.close();
      await rm(addressFile(paths), { force: true });
    },
  };
}

/** Serves the `kubernetes` Service, which doesn't accept the admin's certificate. A failure is only logged, so that Pods still run. */
export async function serveInCluster(
  api: ApiServer,
  onWarning: (error: unknown) => void,
): Promise<Pick<Listener, 'close'>> {
  // The Service keeps its address, and so its family, when the order of the ranges changes.
  const stack = findStack(familyOf(api.controllerOptions.serviceIp)) ?? clusterNetwork().stacks[0];
  const { address: host, port } = stack.listeners.api;
  const certificates = async (): Promise<KeyPair> => api.inClusterCertificate;
  const listener = await listenTls({ api, address: { host, port }, certificates, onWarning }).catch((cause: unknown) =>
    onWarning(new LxpodError('failed', `cannot serve the API to Pods: ${errorMessage(cause)}`, { cause })),
  );
  return { close: async () => listener?.close() };
}
