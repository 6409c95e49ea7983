// What pod workers read from the API in the daemon: ConfigMaps, Secrets and ServiceAccount tokens.
import { ignoring } from '../../base/errors.ts';
import type { Change } from '../../client/cache/reflector.ts';
import type { Client } from '../../client/client.ts';
import { Manager } from '../../client/controller/manager.ts';
import type { TokenRequest } from '../../kube/types/auth.ts';
import { CONFIG_MAPS, DEFAULT_SERVICE_ACCOUNT, SECRETS, SERVICE_ACCOUNTS } from '../../kube/types/core.ts';
import type { Stored } from '../../kube/types/object-meta.ts';
import type { ObjectRef, ObjectSource, TokenSource } from './worker/context.ts';

/**
 * Provides ConfigMaps and Secrets. The informers only signal changes, and every read goes to the API. An informer may lag
 * behind the Pod informer, and a Pod must see every object that was applied before it.
 */
export async function createObjectSource(manager: Manager): Promise<ObjectSource> {
  const { client } = manager;
  const [configMaps, secrets] = await Promise.all([manager.informer(CONFIG_MAPS), manager.informer(SECRETS)]);
  return {
    inNamespace: (namespace) => ({
      configMap: (name) => client.resource(CONFIG_MAPS, namespace).get(name).catch(ignoring('not-found')),
      secret: (name) => client.resource(SECRETS, namespace).get(name).catch(ignoring('not-found')),
    }),
    subscribe(listener) {
      const notify = (kind: ObjectRef['kind'], { before, after }: Change<Stored>): void => {
        const { name, namespace = '' } = (after ?? before).metadata;
        listener({ kind, namespace, name });
      };
      const unsubscribes = [
        configMaps.subscribe((change) => notify('configMap', change)),
        secrets.subscribe((change) => notify('secret', change)),
      ];
      return () => unsubscribes.forEach((unsubscribe) => unsubscribe());
    },
  };
}

export function createTokenSource(client: Client): TokenSource {
  return {
    async request({ metadata: { name, namespace, uid }, spec }, { audience, expirationSeconds }) {
      const path = client
        .resource(SERVICE_ACCOUNTS, namespace)
        .path(spec.serviceAccountName ?? DEFAULT_SERVICE_ACCOUNT, 'token');
      const boundObjectRef = { apiVersion: 'v1', kind: 'Pod', name, uid };
      const body: TokenRequest = { spec: { audiences: audience ? [audience] : [], expirationSeconds, boundObjectRef } };
      const { status } = await client.json<Required<TokenRequest>>({ method: 'POST', path, body });
      return status.token;
    },
  };
}
