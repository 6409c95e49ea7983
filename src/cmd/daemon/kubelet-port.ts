import { listenForKubelet } from '../../apiserver/server/kubelet-endpoint.ts';
import type { ApiServer } from '../../apiserver/server/server.ts';
import { clusterNetwork } from '../../base/cluster-network.ts';
import { wrapError } from '../../base/errors.ts';
import type { Paths } from '../../base/host/paths.ts';
import { type HostPort, joinHostPort } from '../../base/net.ts';
import type { Manager } from '../../client/controller/manager.ts';
import type { PodAccess } from '../../client/pod-access.ts';
import { inspectNode } from '../../node/kubelet/host/local-node.ts';
import { bindKubeletPort, type KubeletPort, type Listen, RedirectedPort } from '../../node/kubelet/server/port.ts';

interface KubeletPortOptions {
  readonly api: ApiServer;
  readonly paths: Paths;
  /** If it is unset, only the host and its Pods can connect. */
  readonly address: HostPort | undefined;
  /** Throws while the kubelet isn't running. */
  readonly pods: () => PodAccess;
}

/** Joins the kubelet's port, the API server's TLS and authorization, and the kubelet's HTTP server. */
export function openKubeletPort(
  manager: Manager,
  { api, paths, address, pods }: KubeletPortOptions,
): Promise<KubeletPort> {
  const node = inspectNode(paths.state);
  const accept: PodAccess['accept'] = (connection, authorize) => {
    try {
      pods().accept(connection, authorize);
    } catch {
      connection.destroy();
    }
  };
  const listen: Listen = (at, intercept) =>
    listenForKubelet(api, { paths, node, address: at, intercept, accept, onWarning: manager.onWarning }).catch(
      (cause: unknown) => {
        throw wrapError('failed', `cannot serve the kubelet's metrics at ${joinHostPort(at.host, at.port)}`, cause);
      },
    );
  if (address) return bindKubeletPort(listen, clusterNetwork(), address);
  return RedirectedPort.open(manager, listen, clusterNetwork(), node.ips);
}
