// Whether a Pod's spec lets it onto a node, whatever else runs there.
import type * as k8s from '@kubernetes/client-node';
import type { PodSpec } from './kinds.ts';
import { matchesLabels, requirementsOf } from './selector.ts';

type Labels = Readonly<Record<string, string>>;
export type Taint = Pick<k8s.V1Taint, 'key' | 'value' | 'effect'>;

export function tolerates({ spec }: { spec: PodSpec }, taint: Taint): boolean {
  return (spec.tolerations ?? []).some(
    ({ key, operator, value = '', effect }) =>
      (!effect || effect === taint.effect) &&
      (!key || key === taint.key) &&
      (operator === 'Exists' || value === (taint.value ?? '')),
  );
}

export function matchesNode({ spec }: { spec: PodSpec }, { labels, name }: { labels: Labels; name: string }): boolean {
  const holds = (matchExpressions: k8s.V1NodeSelectorRequirement[], values: Labels): boolean =>
    matchesLabels(requirementsOf({ matchExpressions }), values);
  const terms = spec.affinity?.nodeAffinity?.requiredDuringSchedulingIgnoredDuringExecution?.nodeSelectorTerms;
  const termHolds = ({ matchExpressions = [], matchFields = [] }: k8s.V1NodeSelectorTerm): boolean =>
    matchExpressions.length + matchFields.length > 0 &&
    holds(matchExpressions, labels) &&
    holds(matchFields, { 'metadata.name': name });
  return matchesLabels(requirementsOf({ matchLabels: spec.nodeSelector }), labels) && (!terms || terms.some(termHolds));
}
