import type { ObjectKey } from '../storage/history.ts';

/** Who signs the tokens, and whom they are for unless they say otherwise. */
export const ISSUER = 'https://kubernetes.default.svc.cluster.local';

/** The ConfigMap with the authority by which Pods know the API. */
export const ROOT_CA = { name: 'kube-root-ca.crt', key: 'ca.crt' };

export function serviceAccountKey(namespace: string, name: string): ObjectKey {
  return { resource: 'serviceaccounts', namespace, name };
}
