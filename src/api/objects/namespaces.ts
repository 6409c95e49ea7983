import type { ObjectKey } from '../store/history.ts';

export const NAMESPACES = { group: '', plural: 'namespaces' };

export function namespaceKey(name: string): ObjectKey {
  return { resource: NAMESPACES.plural, namespace: '', name };
}
