import type { KubeObject } from '../../../kube/manifest/kinds.ts';
import type { Operation } from './operation.ts';

export type WithStatus = KubeObject & { status?: unknown };

/** The stored object with the part of `sent` that a write to a subresource changes. */
export function takePart(
  { kind: { behaviour }, subresource = '' }: Operation,
  sent: WithStatus,
  old: WithStatus,
): WithStatus {
  if (subresource !== 'status') return behaviour.parts?.[subresource]?.(old, sent) ?? old;
  const { annotations } = (behaviour.countsAnnotations ? sent : old).metadata ?? {};
  return { ...old, metadata: { ...old.metadata, annotations }, status: sent.status };
}
