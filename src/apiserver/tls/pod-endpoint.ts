import { LxpodError, errorMessage } from '../../base/errors.ts';
import { apiListener, serviceRange } from '../../runtime/cni/service-range.ts';
import type { ApiServer } from '../api.ts';
import { listenTls } from './listener.ts';

/** Serves the API to Pods, which have only tokens. If it can't, they still run. */
export async function serveInCluster(
  api: ApiServer,
  onWarning: (error: unknown) => void,
): Promise<{ close(): Promise<void> }> {
  const { address: host, port } = apiListener(serviceRange());
  const certificates = async (): Promise<object> => ({ ...api.inClusterCertificate });
  const listener = await listenTls({ api, address: { host, port }, certificates, onWarning }).catch((cause: unknown) =>
    onWarning(new LxpodError('failed', `cannot serve the API to Pods: ${errorMessage(cause)}`, { cause })),
  );
  return { close: async () => listener?.close() };
}
