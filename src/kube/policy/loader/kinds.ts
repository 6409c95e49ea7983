// The kinds that the engine supports. To add one, list it here with its `compile` function.
import {
  compileBinding,
  compileMutatingAdmissionPolicy,
  compileValidatingAdmissionPolicy,
} from '../cel-policy/admission-policy.ts';
import { compileCelPolicyException } from '../cel-policy/exception.ts';
import { compileGeneratingPolicy } from '../cel-policy/generating-policy.ts';
import { compileMutatingPolicy, compileValidatingPolicy } from '../cel-policy/kyverno-policy.ts';
import { SPECS } from '../cel-policy/spec.ts';
import { compileClusterPolicyException } from '../cluster-policy/exception.ts';
import { compileClusterPolicy } from '../cluster-policy/policy.ts';
import { guessPlural, splitApiVersion } from '../engine/request.ts';
import type { AnyObject, PolicyKind } from '../engine/types.ts';

const POLICY = { group: 'kyverno.io', versions: ['v1', 'v2beta1'], compile: compileClusterPolicy };

export const CLASSIC_KINDS: readonly PolicyKind[] = [
  { ...POLICY, kind: 'ClusterPolicy', plural: 'clusterpolicies', shortNames: ['cpol'], namespaced: false },
  { ...POLICY, kind: 'Policy', plural: 'policies', shortNames: ['pol'], namespaced: true },
  {
    group: 'kyverno.io',
    versions: ['v2', 'v2beta1', 'v2alpha1'],
    kind: 'PolicyException',
    plural: 'policyexceptions',
    shortNames: ['polex'],
    namespaced: true,
    compile: compileClusterPolicyException,
  },
];

const KYVERNO = { group: 'policies.kyverno.io', versions: ['v1', 'v1beta1', 'v1alpha1'] };
const KUBERNETES = { group: 'admissionregistration.k8s.io', namespaced: false };

const named = (kind: string): Pick<PolicyKind, 'kind' | 'plural'> => ({ kind, plural: guessPlural(kind) });

const withNamespaced = (kind: string, shortName: string, compile: PolicyKind['compile']): PolicyKind[] => [
  { ...KYVERNO, ...named(kind), shortNames: [shortName], namespaced: false, compile },
  { ...KYVERNO, ...named(`Namespaced${kind}`), shortNames: [`n${shortName}`], namespaced: true, compile },
];

const withBinding = (
  kind: 'ValidatingAdmissionPolicy' | 'MutatingAdmissionPolicy',
  versions: string[],
  compile: PolicyKind['compile'],
): PolicyKind[] => [
  { ...KUBERNETES, ...named(kind), versions, compile },
  {
    ...KUBERNETES,
    ...named(`${kind}Binding`),
    versions,
    compile: (source) => compileBinding(source, SPECS[`${kind}Binding`]),
  },
];

export const CEL_KINDS: readonly PolicyKind[] = [
  ...withNamespaced('ValidatingPolicy', 'vpol', compileValidatingPolicy),
  ...withNamespaced('MutatingPolicy', 'mpol', compileMutatingPolicy),
  ...withNamespaced('GeneratingPolicy', 'gpol', compileGeneratingPolicy),
  { ...KYVERNO, ...named('PolicyException'), namespaced: true, compile: compileCelPolicyException },
  ...withBinding('ValidatingAdmissionPolicy', ['v1', 'v1beta1', 'v1alpha1'], compileValidatingAdmissionPolicy),
  ...withBinding('MutatingAdmissionPolicy', ['v1beta1', 'v1', 'v1alpha1'], compileMutatingAdmissionPolicy),
];

/** Mutations run in the order of this list, and by policy name within a kind. */
export const POLICY_KINDS: readonly PolicyKind[] = [...CLASSIC_KINDS, ...CEL_KINDS];

/** Ignores the version, so that an unsupported version is reported as an error in the policy. */
export function findPolicyKind({ apiVersion, kind }: AnyObject): PolicyKind | undefined {
  const { group } = splitApiVersion(String(apiVersion));
  return POLICY_KINDS.find((each) => each.kind === kind && each.group === group);
}
