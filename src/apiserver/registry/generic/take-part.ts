import type { KubeObject } from '../../../kube/manifest/kinds.ts';
import type { Operation } from './operation.ts';

export type WithStatus = KubeObject & { status?: unknown };

/** The stored object with the part of `sent` that a write to a subresource changes. */
export function mergeSubresource(
  { kind: { strategy }, subresource = '' }: Operation,
  sent: WithStatus,
  old: WithStatus,
): WithStatus {
  if (subresource !== 'status') return strategy.subresources?.[subresource]?.(old, sent) ?? old;
  const { annotations } = (strategy.generationCountsAnnotations ? sent : old).metadata ?? {};
  return { ...old, metadata: { ...old.metadata, annotations }, status: sent.status };
}
