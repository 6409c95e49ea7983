// Autogen for the CEL kinds: a policy that matches only Pods also applies to their controllers, with its expressions
// rewritten to read the Pod template.
import { mapStrings, POD_CONTROLLERS } from '../engine/autogen.ts';
import type { ResourceType } from '../engine/types.ts';
import type { CelPolicySpec } from './spec.ts';

/** A policy's spec as it applies to one resource type. */
export interface Variant {
  spec: CelPolicySpec;
  /** For a controller, the path of its Pod template. */
  template?: readonly string[];
}

/** Rewrites a spec's expressions to read the Pod template at `path`. */
export type Retarget = (spec: CelPolicySpec, path: string) => CelPolicySpec;

function matchesOnlyPods({ matchConstraints: match = {} }: CelPolicySpec): boolean {
  const [rule, ...others] = match.resourceRules ?? [];
  const selectors = [
    ...Object.keys(match.objectSelector?.matchLabels ?? {}),
    ...(match.objectSelector?.matchExpressions ?? []),
  ];
  if (!rule || others.length + selectors.length > 0 || match.excludeResourceRules?.length || rule.resourceNames?.length)
    return false;
  return JSON.stringify([rule.apiGroups, rule.apiVersions, rule.resources]) === '[[""],["v1"],["pods"]]';
}

export function createAutogen(spec: CelPolicySpec, retarget?: Retarget): (type: ResourceType) => Variant {
  const own = { spec };
  if (!retarget || !matchesOnlyPods(spec)) return () => own;
  const wanted = spec.autogen?.podControllers?.controllers;
  const derived = new Map<string, Variant>();
  return ({ group, kind, plural }) => {
    const controller = POD_CONTROLLERS.get(kind);
    // For these kinds of policy, Kyverno's autogen leaves ReplicationControllers out.
    if (controller?.group !== group || kind === 'ReplicationController' || wanted?.includes(plural) === false)
      return own;
    const template = controller.path;
    let variant = derived.get(plural);
    if (!variant) {
      const resourceRules = [{ ...spec.matchConstraints?.resourceRules?.[0], apiGroups: [group], resources: [plural] }];
      const matchConstraints = { ...spec.matchConstraints, resourceRules };
      derived.set(plural, (variant = { spec: { ...retarget(spec, template.join('.')), matchConstraints }, template }));
    }
    return variant;
  };
}

/**
 * Rewrites the source text, as Kyverno does. `object.?spec` and `object['spec']` are therefore not rewritten, which
 * keeps the results the same as Kyverno's.
 */
export function rewriteExpressions<T>(part: T, fields: RegExp, path: string): T {
  return mapStrings(part, (text) => text.replace(fields, `$1.${path}.$2`));
}
