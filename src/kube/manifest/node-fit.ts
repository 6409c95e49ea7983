// Whether a Pod's spec lets it onto a node, whatever else runs there.
import type * as k8s from '@kubernetes/client-node';
import type { PodSpec } from './kinds.ts';
import { matchesLabels, toRequirements } from './selector.ts';

type Labels = Readonly<Record<string, string>>;
export type Taint = Pick<k8s.V1Taint, 'key' | 'value' | 'effect'>;

export function toleratesTaint({ spec }: { spec: PodSpec }, taint: Taint): boolean {
  return (spec.tolerations ?? []).some(
    ({ key, operator, value = '', effect }) =>
      (!effect || effect === taint.effect) &&
      (!key || key === taint.key) &&
      (operator === 'Exists' || value === (taint.value ?? '')),
  );
}

export function matchesNodeAffinity(
  { spec }: { spec: PodSpec },
  { labels, name }: { labels: Labels; name: string },
): boolean {
  const matches = (matchExpressions: k8s.V1NodeSelectorRequirement[], values: Labels): boolean =>
    matchesLabels(toRequirements({ matchExpressions }), values);
  const terms = spec.affinity?.nodeAffinity?.requiredDuringSchedulingIgnoredDuringExecution?.nodeSelectorTerms;
  const matchesTerm = ({ matchExpressions = [], matchFields = [] }: k8s.V1NodeSelectorTerm): boolean =>
    matchExpressions.length + matchFields.length > 0 &&
    matches(matchExpressions, labels) &&
    matches(matchFields, { 'metadata.name': name });
  return (
    matchesLabels(toRequirements({ matchLabels: spec.nodeSelector }), labels) && (!terms || terms.some(matchesTerm))
  );
}
