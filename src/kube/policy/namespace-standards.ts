// Pod Security Admission: the standards that a Namespace's labels ask of its Pods, as a policy that is always there.
import { isDeepStrictEqual } from 'node:util';
import { Field } from '../manifest/field.ts';
import type { Pod } from '../manifest/kinds.ts';
import { getPodTemplate } from '../manifest/pod-template.ts';
import { validateNamespaceLabels, getNamespaceStandards } from './pod-security/namespace-labels.ts';
import { checkPod, describeViolations } from './pod-security/standard.ts';
import type { PolicyContext, Policy, PolicyRequest, RuleResponse } from './types.ts';

const ACTIONS = { enforce: 'Enforce', warn: 'Warn', audit: 'Audit' } as const;

export const POD_SECURITY_ADMISSION: Policy = {
  role: 'policy',
  source: { kind: 'PodSecurity', metadata: { name: 'pod-security.kubernetes.io' } },
  validate: (context) => (context.request.resource.kind === 'Namespace' ? checkLabels(context) : checkPods(context)),
};

function checkPods({ request, resolver }: PolicyContext): RuleResponse[] {
  const template = request.object && getPodTemplate(new Field(request.object));
  if (!template || !isRelevant(request)) return [];
  const standards = getNamespaceStandards(resolver.namespace(request.namespace).metadata?.labels);
  // A controller is never refused: its Pods are.
  const isPod = request.resource.kind === 'Pod';
  const results: RuleResponse[] = [];
  for (const mode of isPod ? (['enforce', 'warn', 'audit'] as const) : (['warn', 'audit'] as const)) {
    const violations = standards[mode].level === 'privileged' ? [] : checkPod(template.value, standards[mode]);
    if (violations.length === 0) continue;
    const message = `${mode === 'enforce' ? 'violates' : 'would violate'} ${describeViolations(violations, standards[mode])}`;
    results.push({ rule: mode, status: 'fail', action: ACTIONS[mode], message, path: [...template.path, 'spec'] });
    if (mode === 'enforce') break;
  }
  return results;
}

/** A Pod that is there already may still be labelled and released: only new images and containers count. */
function isRelevant({ resource, subresource, object, oldObject }: PolicyRequest): boolean {
  if (subresource && subresource !== 'ephemeralcontainers') return false;
  if (resource.kind !== 'Pod' || !oldObject) return true;
  const images = ({ spec }: Pod): unknown =>
    [spec?.containers, spec?.initContainers, spec?.ephemeralContainers].map((list = []) =>
      list.map(({ image }) => image),
    );
  return !isDeepStrictEqual(images(object as Pod), images(oldObject as Pod));
}

function checkLabels({ request: { object, oldObject, name }, resolver }: PolicyContext): RuleResponse[] {
  if (!object) return [];
  const [labels, oldLabels] = [object.metadata?.labels, oldObject?.metadata?.labels];
  const faults = validateNamespaceLabels(labels).filter(({ key }) => labels?.[key] !== oldLabels?.[key]);
  const results = faults.map(({ key, message }): RuleResponse => {
    const path = ['metadata', 'labels', key];
    return { rule: 'labels', status: 'fail', action: 'Enforce', message: `metadata.labels[${key}]: ${message}`, path };
  });
  const { enforce } = getNamespaceStandards(labels);
  if (faults.length > 0 || !oldObject || isDeepStrictEqual(enforce, getNamespaceStandards(oldLabels).enforce))
    return results;
  const pods = resolver.list({ apiVersion: 'v1', plural: 'pods', namespace: name });
  const names = pods.filter((pod) => checkPod(pod, enforce).length > 0).map(({ metadata }) => metadata?.name);
  const message = `existing pods in namespace "${name}" violate the new PodSecurity enforce level "${enforce.level}:${enforce.version}": ${names.join(', ')}`;
  return names.length > 0 ? [{ rule: 'labels', status: 'fail', action: 'Warn', message }] : [];
}
