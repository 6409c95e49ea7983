import type { PolicyKind } from '../types.ts';
import { compileClusterPolicyException } from './exception.ts';
import { compileClusterPolicy } from './policy.ts';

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
