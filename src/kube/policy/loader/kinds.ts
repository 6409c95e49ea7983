// The kinds that the engine supports. To add one, list it here with its schema and its compile function.
import type { Field } from '../../machinery/field.ts';
import { splitApiVersion } from '../../types/group-version.ts';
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
import { CLUSTER_POLICY, CLUSTER_POLICY_EXCEPTION } from '../cluster-policy/spec.ts';
import { guessPlural } from '../engine/request.ts';
import { readSpec, type Shape } from '../engine/shape.ts';
import type { AnyObject, Attachment, Policy } from '../engine/types.ts';

interface PolicyKind {
  readonly group: string;
  /** The preferred version comes first. */
  readonly versions: readonly string[];
  readonly kind: string;
  readonly plural: string;
  readonly shortNames: readonly string[];
  readonly namespaced: boolean;
  /** Validates and compiles an object. Errors are reported on its fields, and the result is discarded if there is one. */
  compile(source: Field<AnyObject>): Policy | Attachment | undefined;
}

type Api = Pick<PolicyKind, 'group' | 'versions'>;
type Compile<Spec> = (spec: Field<Spec>, source: AnyObject) => Policy | Attachment;

const KYVERNO = { group: 'kyverno.io', versions: ['v1', 'v2beta1'] };
const KYVERNO_V2 = { group: 'kyverno.io', versions: ['v2', 'v2beta1', 'v2alpha1'] };
const KYVERNO_CEL = { group: 'policies.kyverno.io', versions: ['v1', 'v1beta1', 'v1alpha1'] };
const KUBERNETES = { group: 'admissionregistration.k8s.io', versions: ['v1', 'v1beta1', 'v1alpha1'] };
const KUBERNETES_BETA = { ...KUBERNETES, versions: ['v1beta1', 'v1', 'v1alpha1'] };

/** Mutations run in the order of this list, and by policy name within a kind. */
export const POLICY_KINDS: readonly PolicyKind[] = [
  { ...define(KYVERNO, 'ClusterPolicy', CLUSTER_POLICY, compileClusterPolicy), shortNames: ['cpol'] },
  namespaced(define(KYVERNO, 'Policy', CLUSTER_POLICY, compileClusterPolicy), 'pol'),
  namespaced(define(KYVERNO_V2, 'PolicyException', CLUSTER_POLICY_EXCEPTION, compileClusterPolicyException), 'polex'),
  ...inBothScopes(define(KYVERNO_CEL, 'ValidatingPolicy', SPECS.ValidatingPolicy, compileValidatingPolicy), 'vpol'),
  ...inBothScopes(define(KYVERNO_CEL, 'MutatingPolicy', SPECS.MutatingPolicy, compileMutatingPolicy), 'mpol'),
  ...inBothScopes(define(KYVERNO_CEL, 'GeneratingPolicy', SPECS.GeneratingPolicy, compileGeneratingPolicy), 'gpol'),
  namespaced(define(KYVERNO_CEL, 'PolicyException', SPECS.PolicyException, compileCelPolicyException)),
  define(KUBERNETES, 'ValidatingAdmissionPolicy', SPECS.ValidatingAdmissionPolicy, compileValidatingAdmissionPolicy),
  define(KUBERNETES, 'ValidatingAdmissionPolicyBinding', SPECS.ValidatingAdmissionPolicyBinding, compileBinding),
  define(KUBERNETES_BETA, 'MutatingAdmissionPolicy', SPECS.MutatingAdmissionPolicy, compileMutatingAdmissionPolicy),
  define(KUBERNETES_BETA, 'MutatingAdmissionPolicyBinding', SPECS.MutatingAdmissionPolicyBinding, compileBinding),
];

/** Ignores the version, so that an unsupported version is reported as an error in the policy. */
export function findPolicyKind({ apiVersion, kind }: AnyObject): PolicyKind | undefined {
  const { group } = splitApiVersion(String(apiVersion));
  return POLICY_KINDS.find((each) => each.kind === kind && each.group === group);
}

/** Defines a cluster-scoped kind. `compileSpec` gets only a spec that is valid by `schema`. */
function define<Spec>(api: Api, kind: string, schema: Shape<NoInfer<Spec>>, compileSpec: Compile<Spec>): PolicyKind {
  const compile: PolicyKind['compile'] = (source) => {
    const spec = readSpec(source, schema);
    return spec && compileSpec(spec, source.value);
  };
  return { ...api, kind, plural: guessPlural(kind), shortNames: [], namespaced: false, compile };
}

function namespaced(kind: PolicyKind, ...shortNames: string[]): PolicyKind {
  return { ...kind, shortNames, namespaced: true };
}

/** Returns a kind together with its twin, such as NamespacedValidatingPolicy. */
function inBothScopes(base: PolicyKind, shortName: string): PolicyKind[] {
  const twin = { ...base, kind: `Namespaced${base.kind}`, plural: `namespaced${base.plural}` };
  return [{ ...base, shortNames: [shortName] }, namespaced(twin, `n${shortName}`)];
}
