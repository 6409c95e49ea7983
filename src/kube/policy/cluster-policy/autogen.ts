// Kyverno's autogen: derives rules for Deployments, CronJobs and the other Pod controllers from rules for Pods.
import { mapStrings, POD_CONTROLLERS, templatePath } from '../engine/autogen.ts';
import { getFilters, parseKind } from './match.ts';
import type { MatchBlock, Patch, ResourceFilter, Rule } from './spec.ts';

const ANNOTATION = 'pod-policies.kyverno.io/autogen-controllers';

const includesPod = (kinds: readonly string[] = []): boolean => kinds.some((kind) => parseKind(kind).kind === 'Pod');
const kindsIn = (match: MatchBlock = {}): string[] =>
  getFilters(match).flatMap(({ resources }) => resources?.kinds ?? []);

/**
 * Whether a rule allows autogen. One rule that selects Pods by name or label, or whose paths can't be rewritten, turns
 * it off for the whole policy.
 */
function canAutogen({ match, exclude = {}, mutate, generate }: Rule): boolean {
  if (generate || mutate?.patchesJson6902 || mutate?.foreach?.some((loop) => loop.patchesJson6902)) return false;
  return [...getFilters(match), ...getFilters(exclude)].every(({ resources = {} }) => {
    const { name, names, selector, annotations, kinds = [] } = resources;
    return !name && !names?.length && !selector && !annotations && !(kinds.length > 1 && includesPod(kinds));
  });
}

/** Returns the controller kinds for which a policy gets autogen rules. */
export function getAutogenControllers(rules: readonly Rule[], annotations: Record<string, string> = {}): string[] {
  const isForWorkloads = rules.some(({ match }) => kindsIn(match).some((kind) => templatePath(parseKind(kind).kind)));
  if (!isForWorkloads || !rules.every(canAutogen)) return [];
  const wanted = (annotations[ANNOTATION] ?? 'all').split(',').map((kind) => kind.trim());
  return [...POD_CONTROLLERS.keys()].filter((kind) => wanted.includes(kind) || wanted.includes('all'));
}

/** Returns the rule for one controller kind, or `undefined` if `rule` is not for Pods. */
export function autogenRule(rule: Rule, kind: string): Rule | undefined {
  const { group, path = [] } = POD_CONTROLLERS.get(kind) ?? {};
  const excluded = kindsIn(rule.exclude);
  if (rule.name.startsWith('autogen-') || rule.mutate?.targets) return undefined;
  if (!includesPod(kindsIn(rule.match)) || (excluded.length > 0 && !includesPod(excluded))) return undefined;

  const retarget = <T extends ResourceFilter>(filter: T): T => {
    const isForPods = filter.resources?.kinds?.some(
      (each) => parseKind(each).kind === 'Pod' && !parseKind(each).subresource,
    );
    return isForPods ? { ...filter, resources: { ...filter.resources, kinds: [`${group}/*/${kind}`] } } : filter;
  };
  const retargetAll = (match: MatchBlock): MatchBlock => ({
    ...retarget(match),
    any: match.any?.map(retarget),
    all: match.all?.map(retarget),
  });
  const wrap = (inner: unknown): unknown =>
    inner && path.reduceRight<unknown>((value, key) => ({ [key]: value }), inner);
  const wrapPatch = <T extends Patch>(patch: T): T => ({
    ...patch,
    patchStrategicMerge: wrap(patch.patchStrategicMerge),
    foreach: patch.foreach?.map(wrapPatch),
  });

  // As in Kyverno, only this exact spelling is rewritten, so `request.object."metadata"` still means the controller's
  // metadata.
  const paths = rule.validate?.cel
    ? /\b(?:object|oldObject)\.(?=spec|metadata)/g
    : /request\.(?:object|oldObject)\.(?=spec|metadata)/g;
  const moved = mapStrings(rule, (text) =>
    text.replace(paths, `$&${path.join('.')}.`).replaceAll('$(/', `$(/${path.join('/')}/`),
  );
  const { validate, mutate } = moved;
  return {
    ...moved,
    name: `autogen-${kind === 'CronJob' ? 'cronjob-' : ''}${rule.name}`,
    match: retargetAll(rule.match),
    exclude: rule.exclude && retargetAll(rule.exclude),
    validate: validate && { ...validate, pattern: wrap(validate.pattern), anyPattern: validate.anyPattern?.map(wrap) },
    mutate: mutate && wrapPatch(mutate),
  };
}
