import { rm } from 'node:fs/promises';
import { errorMessage, LxpodError } from '../../base/errors.ts';
import type { Paths } from '../../base/host/paths.ts';
import { apiListener, serviceRange } from '../../base/service-range.ts';
import { type Address, addressFile, DEFAULT_ADDRESS, recordAddress } from './address.ts';
import { loadCredentials } from './certificates.ts';
import { type Listener, type ListenerOptions, listenTls } from './listener.ts';
import type { ApiServer } from './server.ts';

export interface EndpointOptions extends Pick<ListenerOptions, 'api' | 'onWarning'> {
  readonly paths: Paths;
  /** Without it, the default address, or a free port on loopback if that is taken. */
  readonly address?: Address;
}

/** Serves the API to kubectl and its kin. Nothing is spent on certificates until someone connects. */
export async function serveExternal({ api, paths, address, onWarning }: EndpointOptions): Promise<Listener> {
  const certificates: ListenerOptions['certificates'] = async () => {
    const { ca, server } = await loadCredentials(paths);
    return { ca, ...server };
  };
  const listenAt = ({ host, port }: Address): Promise<Listener> =>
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

/** Serves the API to Pods, which have only tokens. If it can't, they still run. */
export async function serveInCluster(
  api: ApiServer,
  onWarning: (error: unknown) => void,
): Promise<{ close(): Promise<void> }> {
  const { address: host, port } = apiListener(serviceRange());
  const certificates = async (): Promise<object> => api.inClusterCertificate;
  const listener = await listenTls({ api, address: { host, port }, certificates, onWarning }).catch((cause: unknown) =>
    onWarning(new LxpodError('failed', `cannot serve the API to Pods: ${errorMessage(cause)}`, { cause })),
  );
  return { close: async () => listener?.close() };
}
