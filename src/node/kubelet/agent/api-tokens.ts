import type { Client } from '../../../client/client.ts';
import { DEFAULT_SERVICE_ACCOUNT, SERVICE_ACCOUNTS, type TokenRequest } from '../../../kube/types/access.ts';
import type { TokenSource } from '../worker/types.ts';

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
