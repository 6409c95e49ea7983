// The two objects that every Pod needs from its Namespace. They exist by the time the Namespace's creation is answered.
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

/** Gives every Namespace its `default` ServiceAccount. */
export async function startServiceAccountController(manager: Manager, { loopback }: LoopbackOptions): Promise<void> {
  const client = loopback.withoutPolicies();
  const reconcile = async (namespace: string): Promise<void> => {
    if (isActive(client, namespace)) await client.ensure(serviceAccountKey(namespace, DEFAULT_SERVICE_ACCOUNT));
  };
  const { queue } = manager
    .controller({ subject: 'the default ServiceAccount of', reconcile })
    .watches(client.source('namespaces'), ({ key }) => [key.name])
    .watches(client.source('serviceaccounts'), ({ key }) =>
      key.name === DEFAULT_SERVICE_ACCOUNT ? [key.namespace] : [],
    );
  client.delayResponses(['namespaces', 'serviceaccounts'], queue);
  await queue.idle();
}

/** Publishes the API server's CA certificate in every Namespace, as the ConfigMap `kube-root-ca.crt`. */
export async function startRootCaPublisher(manager: Manager, { loopback, rootCa }: RootCaOptions): Promise<void> {
  const client = loopback.withoutPolicies();
  const withRootCa = (object: ConfigMap): ConfigMap => ({
    ...object,
    data: { [ROOT_CA.key]: rootCa },
    binaryData: undefined,
  });
  const reconcile = async (namespace: string): Promise<void> => {
    if (!isActive(client, namespace)) return;
    const key = { resource: 'configmaps', namespace, name: ROOT_CA.name };
    const current = client.get(key);
    if (!current) return client.ensure(key, withRootCa({}));
    const configMap: ConfigMap = current.object;
    if (configMap.data?.[ROOT_CA.key] === rootCa) return;
    if (!configMap.immutable) return client.update(current, withRootCa);
    // An immutable ConfigMap can only be replaced. Its removal queues the Namespace again.
    if (!isDeleted(configMap)) await client.delete(current);
  };
  const { queue } = manager
    .controller({ subject: `the ${ROOT_CA.name} of`, reconcile })
    .watches(client.source('namespaces'), ({ key }) => [key.name])
    .watches(client.source('configmaps'), ({ key }) => (key.name === ROOT_CA.name ? [key.namespace] : []));
  client.delayResponses(['namespaces'], queue);
  await queue.idle();
}

function isActive(client: LoopbackClient, name: string): boolean {
  const namespace = client.get(namespaceKey(name));
  return namespace !== undefined && !isDeleted(namespace.object);
}
