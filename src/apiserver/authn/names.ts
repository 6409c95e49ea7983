import type { ObjectKey } from '../storage/history.ts';

/** Who signs the tokens, and whom they are for unless they say otherwise. */
export const ISSUER = 'https://kubernetes.default.svc.cluster.local';

export function serviceAccountKey(namespace: string, name: string): ObjectKey {
  return { resource: 'serviceaccounts', namespace, name };
}
