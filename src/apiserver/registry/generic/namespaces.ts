import type { ObjectKey } from '../../storage/history.ts';

export const NAMESPACES = { group: '', plural: 'namespaces' };

export function namespaceKey(name: string): ObjectKey {
  return { resource: NAMESPACES.plural, namespace: '', name };
}
