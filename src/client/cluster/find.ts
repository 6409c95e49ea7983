import { existsSync, readFileSync } from 'node:fs';
import { homedir } from 'node:os';
import { delimiter, join } from 'node:path';
import { LxpodError } from '../../base/errors.ts';
import { joinHostPort } from '../../base/net.ts';
import type { Transport } from '../transport.ts';
import { readKubeconfig } from './kubeconfig.ts';
import type { RestConfig } from './rest-config.ts';
import { clusterTransport } from './transport.ts';

export interface FindClusterOptions {
  readonly kubeconfig?: string;
  readonly context?: string;
}

interface Cluster {
  readonly transport: Transport;
  /** The default namespace of the kubeconfig's context, or of the Pod's ServiceAccount. */
  readonly namespace?: string;
}

const SERVICE_ACCOUNT = '/var/run/secrets/kubernetes.io/serviceaccount';

/**
 * Finds the cluster to talk to: by the options, else by `KUBECONFIG`, else the cluster that this process runs in.
 * Returns undefined if the local API is meant. Unlike in kubectl, `~/.kube/config` is read only if a context is named.
 */
export async function findCluster(options: FindClusterOptions = {}, env = process.env): Promise<Cluster | undefined> {
  // `--kubeconfig "$FILE"` with the variable unset must not silently select another server.
  for (const flag of ['kubeconfig', 'context'] as const) {
    if (options[flag] === '') throw new LxpodError('usage', `--${flag} is empty`);
  }
  const files = kubeconfigFiles(options, env);
  const found = files.length > 0 ? await readKubeconfig(files, options) : inClusterConfig(env);
  return found && { transport: clusterTransport(found.access), namespace: found.namespace };
}

function kubeconfigFiles({ kubeconfig, context }: FindClusterOptions, env: NodeJS.ProcessEnv): string[] {
  if (kubeconfig) return [kubeconfig];
  if (!env.KUBECONFIG) return context ? [join(homedir(), '.kube', 'config')] : [];
  return env.KUBECONFIG.split(delimiter).filter(Boolean);
}

/** The configuration for a process in a Pod that has a ServiceAccount token, as client-go's InClusterConfig gives it. */
export function inClusterConfig(
  env = process.env,
  directory = SERVICE_ACCOUNT,
): { access: RestConfig; namespace: string } | undefined {
  const { KUBERNETES_SERVICE_HOST: host, KUBERNETES_SERVICE_PORT: port } = env;
  const tokenFile = join(directory, 'token');
  if (!host || !port || !existsSync(tokenFile)) return undefined;
  const read = (name: string): string => readFileSync(join(directory, name), 'utf8');
  const server = `https://${joinHostPort(host, port)}`;
  return { access: { server, ca: read('ca.crt'), tokenFile }, namespace: read('namespace').trim() };
}
