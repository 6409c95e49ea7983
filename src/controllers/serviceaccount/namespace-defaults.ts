import { settleAll } from '../../base/concurrency.ts';
import type { LoopbackClient, LoopbackOptions } from '../../client/controller/loopback.ts';
import type { Manager } from '../../client/controller/manager.ts';
import { ROOT_CA } from '../../kube/admission/mutations.ts';
import { type ConfigMap, DEFAULT_SERVICE_ACCOUNT } from '../../kube/types/core.ts';
import { isDeleted } from '../../kube/types/meta.ts';
import { namespaceKey, serviceAccountKey } from '../../kube/types/object-key.ts';

export interface RootCaOptions extends LoopbackOptions {
  /** The certificate, in PEM, with which Pods verify the API server. */
  readonly rootCa: string;
}

/**
 * Gives every Namespace the two objects that its Pods need: the ServiceAccount `default`, and the ConfigMap
 * `kube-root-ca.crt`. It does the work of upstream's serviceaccount controller and root CA publisher.
 */
export async function startNamespaceDefaults(manager: Manager, { loopback, rootCa }: RootCaOptions): Promise<void> {
  const client = loopback.withoutPolicies();
  const reconcile = async (name: string): Promise<void> => {
    const namespace = client.get(namespaceKey(name));
    if (!namespace || isDeleted(namespace.object)) return;
    await settleAll(
      client.ensure(serviceAccountKey(name, DEFAULT_SERVICE_ACCOUNT)),
      publishConfigMap(client, { namespace: name, name: ROOT_CA.name }, { [ROOT_CA.key]: rootCa }),
    );
  };
  const { queue } = manager
    .controller({ subject: 'the default objects of Namespace', reconcile })
    .watches(client.source('namespaces'), ({ key }) => [key.name])
    .watches(client.source('serviceaccounts'), ({ key }) =>
      key.name === DEFAULT_SERVICE_ACCOUNT ? [key.namespace] : [],
    )
    .watches(client.source('configmaps'), ({ key }) => (key.name === ROOT_CA.name ? [key.namespace] : []));
  client.delayResponses(['namespaces', 'serviceaccounts'], queue);
  await queue.idle();
}

/** Creates a ConfigMap, or restores its data. The caller must watch it. */
export async function publishConfigMap(
  client: LoopbackClient,
  { namespace, name }: { namespace: string; name: string },
  data: Record<string, string>,
): Promise<void> {
  const key = { resource: 'configmaps', namespace, name };
  const contents: ConfigMap = { data, binaryData: undefined };
  const current = client.get(key);
  if (!current) return client.ensure(key, contents);
  const configMap: ConfigMap = current.object;
  if (Object.entries(data).every(([field, value]) => configMap.data?.[field] === value)) return;
  if (!configMap.immutable) return client.update(current, () => ({ ...configMap, ...contents }));
  // An immutable ConfigMap can only be replaced. Its removal brings the caller back.
  if (!isDeleted(configMap)) await client.delete(current);
}
