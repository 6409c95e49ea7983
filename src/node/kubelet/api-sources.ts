import { ignoring } from '../../base/errors.ts';
import { type Change, Reflector, type ReflectorOptions } from '../../client/cache/reflector.ts';
import type { Client } from '../../client/client.ts';
import type { TokenRequest } from '../../kube/types/auth.ts';
import { CONFIG_MAPS, DEFAULT_SERVICE_ACCOUNT, SECRETS, SERVICE_ACCOUNTS } from '../../kube/types/core.ts';
import type { KubeObject } from '../../kube/types/meta.ts';
import type { ObjectRef, ObjectSource, TokenSource } from './worker/context.ts';

/**
 * ConfigMaps and Secrets from the API. The watches only tell of changes: they may lag behind that of the Pods, and a
 * Pod must see what was applied before it.
 */
export async function apiObjects(
  client: Client,
  watch: Pick<ReflectorOptions<KubeObject>, 'signal' | 'onError'>,
): Promise<ObjectSource> {
  const listeners = new Set<(changed: ObjectRef) => void>();
  const tell = (kind: ObjectRef['kind']) => (change: Change<KubeObject>) => {
    const { name = '', namespace = '' } = (change.after ?? change.before)?.metadata ?? {};
    for (const listener of listeners) listener({ kind, namespace, name });
  };
  await Promise.all([
    Reflector.open(client.resource(CONFIG_MAPS), { ...watch, onChange: tell('configMap') }),
    Reflector.open(client.resource(SECRETS), { ...watch, onChange: tell('secret') }),
  ]);
  return {
    inNamespace: (namespace) => ({
      configMap: (name) => client.resource(CONFIG_MAPS, namespace).get(name).catch(ignoring('not-found')),
      secret: (name) => client.resource(SECRETS, namespace).get(name).catch(ignoring('not-found')),
    }),
    subscribe(listener) {
      listeners.add(listener);
      return () => void listeners.delete(listener);
    },
  };
}

export function apiTokens(client: Client): TokenSource {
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
