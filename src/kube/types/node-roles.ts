import type { Node } from './types.ts';

/** The roles that a Node's labels give it, as kubectl shows them. */
export function formatNodeRoles({ metadata }: Node): string {
  const roles = Object.entries(metadata?.labels ?? {}).map(([key, value]) =>
    key === 'kubernetes.io/role' ? value : (/^node-role\.kubernetes\.io\/(.*)/.exec(key)?.[1] ?? ''),
  );
  return [...new Set(roles.filter(Boolean))].sort().join(',') || '<none>';
}
