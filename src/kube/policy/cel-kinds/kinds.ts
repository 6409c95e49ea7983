import { guessPlural } from '../request.ts';
import type { PolicyKind } from '../types.ts';
import {
  compileBinding,
  compileMutatingAdmissionPolicy,
  compileValidatingAdmissionPolicy,
} from './admission-policy.ts';
import { compileCelPolicyException } from './exceptions.ts';
import { compileGeneratingPolicy } from './generating-policy.ts';
import { compileMutatingPolicy } from './mutating-policy.ts';
import { SPECS } from './specs.ts';
import { compileValidatingPolicy } from './validating-policy.ts';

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
