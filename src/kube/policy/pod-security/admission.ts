// Pod Security Admission: enforces the standards that a Namespace's labels select. It has the form of a policy, so that
// the API server and the commands run it through the engine.
import { isDeepStrictEqual } from 'node:util';

import { formatValue } from '../../../base/json.ts';
import { Field } from '../../machinery/field.ts';
import { getPodTemplate } from '../../machinery/pod.ts';
import type { Pod } from '../../types/core.ts';
import type { Policy, PolicyContext, PolicyRequest, RuleResponse } from '../engine/types.ts';
import { checkPod, describeViolations, isLevel, isVersion, type Standard } from './standard.ts';
import type { Labels } from '../../types/meta.ts';

type Mode = (typeof MODES)[number];
const PREFIX = 'pod-security.kubernetes.io/';
const MODES = ['enforce', 'audit', 'warn'] as const;
const STRICTNESS = ['privileged', 'baseline', 'restricted'];
const ACTIONS = { enforce: 'Enforce', warn: 'Warn', audit: 'Audit' } as const;

export const POD_SECURITY_ADMISSION: Policy = {
  source: { kind: 'PodSecurity', metadata: { name: 'pod-security.kubernetes.io' } },
  validate: (context) => (context.request.resource.kind === 'Namespace' ? checkLabels(context) : checkPods(context)),
};

function checkPods({ request, resolver }: PolicyContext): RuleResponse[] {
  const template = request.object && getPodTemplate(new Field(request.object));
  if (!template || !isRelevant(request)) return [];
  const standards = getNamespaceStandards(resolver.namespace(request.namespace).metadata?.labels);
  // As in Kubernetes, `enforce` applies only to Pods. A controller gets warnings, and its Pods are denied.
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

/** A Pod's update is checked only if its images or containers change, so labels and finalizers stay editable. */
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
  const errors = validateNamespaceLabels(labels).filter(({ key }) => labels?.[key] !== oldLabels?.[key]);
  const results = errors.map(({ key, message }): RuleResponse => {
    const path = ['metadata', 'labels', key];
    return { rule: 'labels', status: 'fail', action: 'Enforce', message: `metadata.labels[${key}]: ${message}`, path };
  });
  const { enforce } = getNamespaceStandards(labels);
  if (errors.length > 0 || !oldObject || isDeepStrictEqual(enforce, getNamespaceStandards(oldLabels).enforce))
    return results;
  const pods = resolver.list({ apiVersion: 'v1', plural: 'pods', namespace: name });
  const names = pods.filter((pod) => checkPod(pod, enforce).length > 0).map(({ metadata }) => metadata?.name);
  const message = `existing pods in namespace "${name}" violate the new PodSecurity enforce level "${enforce.level}:${enforce.version}": ${names.join(', ')}`;
  return names.length > 0 ? [{ rule: 'labels', status: 'fail', action: 'Warn', message }] : [];
}

/** Returns the standards that a Namespace's labels select. As in Kubernetes, an invalid `enforce` is `restricted`. */
export function getNamespaceStandards(labels: Labels = {}): Record<Mode, Standard> {
  const read = (mode: Mode): Standard => {
    const { [PREFIX + mode]: level = 'privileged', [`${PREFIX}${mode}-version`]: version } = labels;
    return {
      level: isLevel(level) ? level : mode === 'enforce' ? 'restricted' : 'privileged',
      version: isVersion(version) ? version : 'latest',
    };
  };
  const [enforce, warn] = [read('enforce'), read('warn')];
  // `warn` defaults to the `enforce` level, so that creating a controller warns if its Pods will be denied.
  const inheritsEnforce =
    !(`${PREFIX}warn` in labels) && STRICTNESS.indexOf(enforce.level) > STRICTNESS.indexOf(warn.level);
  const version = `${PREFIX}warn-version` in labels ? warn.version : enforce.version;
  return { enforce, audit: read('audit'), warn: inheritsEnforce ? { level: enforce.level, version } : warn };
}

/** Returns the errors in a Namespace's Pod Security labels. */
export function validateNamespaceLabels(labels: Labels = {}): { key: string; message: string }[] {
  return MODES.flatMap((mode) => [
    { key: PREFIX + mode, isValid: isLevel, rule: 'must be one of privileged, baseline, restricted' },
    { key: `${PREFIX}${mode}-version`, isValid: isVersion, rule: 'must be "latest" or "v1.x"' },
  ])
    .filter(({ key, isValid }) => key in labels && !isValid(labels[key]))
    .map(({ key, rule }) => ({ key, message: `Invalid value: ${formatValue(labels[key])}: ${rule}` }));
}
