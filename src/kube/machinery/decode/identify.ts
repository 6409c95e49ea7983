// Finds the resource for an object's `apiVersion` and `kind`, and explains why if there is none.
import { formatValue, getOwn, type JsonObject } from '../../../base/json.ts';
import { groupOf } from '../../types/group-version.ts';
import type { Field } from '../field.ts';
import { apiGroupHint } from '../k3s-hints.ts';
import { BUILT_IN_RESOURCES, type Catalog } from '../schema/catalog.ts';
import type { Resource } from '../schema/schema.ts';
import { didYouMean, editDistance, findClosest } from '../suggest.ts';
import { reportWrongType } from './scalar.ts';

/** The release that removed each API version. `*` covers the kinds that are not listed, and '' means not removed. */
const REMOVED: Record<string, Record<string, string>> = {
  'extensions/v1beta1': { '*': '1.16', Ingress: '1.22' },
  'apps/v1beta1': { '*': '1.16' },
  'apps/v1beta2': { '*': '1.16' },
  'admissionregistration.k8s.io/v1beta1': {
    MutatingWebhookConfiguration: '1.22',
    ValidatingWebhookConfiguration: '1.22',
  },
  'apiextensions.k8s.io/v1beta1': { '*': '1.22' },
  'apiregistration.k8s.io/v1beta1': { '*': '1.22' },
  'authentication.k8s.io/v1beta1': { TokenReview: '1.22' },
  'authorization.k8s.io/v1beta1': { '*': '1.22' },
  'certificates.k8s.io/v1beta1': { CertificateSigningRequest: '1.22' },
  'coordination.k8s.io/v1beta1': { Lease: '1.22' },
  'networking.k8s.io/v1beta1': { Ingress: '1.22', IngressClass: '1.22' },
  'rbac.authorization.k8s.io/v1beta1': { '*': '1.22' },
  'scheduling.k8s.io/v1beta1': { '*': '1.22' },
  'storage.k8s.io/v1beta1': { '*': '1.22', CSIStorageCapacity: '1.27', VolumeAttributesClass: '' },
  'autoscaling/v2beta1': { '*': '1.25' },
  'autoscaling/v2beta2': { '*': '1.26' },
  'batch/v1beta1': { '*': '1.25' },
  'discovery.k8s.io/v1beta1': { '*': '1.25' },
  'events.k8s.io/v1beta1': { '*': '1.25' },
  'node.k8s.io/v1beta1': { '*': '1.25' },
  'policy/v1beta1': { '*': '1.25' },
  'flowcontrol.apiserver.k8s.io/v1beta1': { '*': '1.26' },
  'flowcontrol.apiserver.k8s.io/v1beta2': { '*': '1.29' },
  'flowcontrol.apiserver.k8s.io/v1beta3': { '*': '1.32' },
};

/**
 * The kinds in built-in groups that a default API server doesn't store: those behind a feature gate, and the request
 * bodies of subresources, which policies can match.
 */
const UNSERVED: readonly Pick<Resource, 'apiVersion' | 'kind'>[] = Object.entries({
  v1: 'NodeProxyOptions PodAttachOptions PodExecOptions PodPortForwardOptions PodProxyOptions ServiceProxyOptions',
  'admissionregistration.k8s.io/v1alpha1': 'MutatingAdmissionPolicy MutatingAdmissionPolicyBinding',
  'admissionregistration.k8s.io/v1': 'MutatingAdmissionPolicy MutatingAdmissionPolicyBinding',
  'admissionregistration.k8s.io/v1beta1': 'MutatingAdmissionPolicy MutatingAdmissionPolicyBinding',
  'authentication.k8s.io/v1': 'TokenRequest',
  'autoscaling/v1': 'Scale',
  'certificates.k8s.io/v1alpha1': 'ClusterTrustBundle PodCertificateRequest',
  'certificates.k8s.io/v1beta1': 'ClusterTrustBundle',
  'coordination.k8s.io/v1alpha2': 'LeaseCandidate',
  'coordination.k8s.io/v1beta1': 'LeaseCandidate',
  'policy/v1': 'Eviction',
  'resource.k8s.io/v1alpha3': 'DeviceTaintRule',
}).flatMap(([apiVersion, kinds]) => kinds.split(' ').map((kind) => ({ apiVersion, kind })));

const BUILT_IN_GROUPS = new Set(['extensions', ...BUILT_IN_RESOURCES.map(({ group }) => group)]);

export function isBuiltInGroup(group: string): boolean {
  return BUILT_IN_GROUPS.has(group);
}

/** Whether Kubernetes has or had a kind of this name, although it is not in the catalog. */
export function isUnservedKind(kind: string): boolean {
  return kind === 'PodSecurityPolicy' || UNSERVED.some((each) => each.kind === kind);
}

/** Returns the release that removed this version of the kind, if any did. */
export function removedIn(apiVersion: string, kind: string): string | undefined {
  if (!isUnservedKind(kind) && !BUILT_IN_RESOURCES.some((each) => each.kind === kind)) return undefined;
  const removed = getOwn(REMOVED, apiVersion);
  return (getOwn(removed, kind) ?? removed?.['*']) || undefined;
}

/**
 * Returns an object's resource, or reports why no API server could serve it. Returns 'unknown' for a kind that a CRD or
 * a feature gate could add, because the outcome then depends on the cluster.
 */
export function identifyKind(object: Field<JsonObject>, catalog: Catalog): Resource | 'unknown' | undefined {
  const { apiVersion, kind } = object.value;
  if (typeof apiVersion !== 'string' || typeof kind !== 'string' || !apiVersion || !kind) {
    for (const key of ['apiVersion', 'kind']) {
      const field = object.at(key);
      const written = findClosest(key, Object.keys(object.value));
      const hint = written && written !== key ? `Is ${formatValue(written)} a slip for it?` : undefined;
      if (field.value == null || field.value === '') field.report('Required', 'Required value', hint);
      else if (typeof field.value !== 'string') reportWrongType(field, 'string');
    }
    return undefined;
  }
  const found = catalog.find(apiVersion, kind);
  if (found) return found;

  if (UNSERVED.some((each) => each.apiVersion === apiVersion && each.kind === kind)) return 'unknown';

  const group = groupOf({ apiVersion });
  const all = [...UNSERVED, ...catalog.all(group)];
  const findBestMatch = (name: string): (typeof all)[number] | undefined => {
    const sameKind = all.filter((each) => each.kind === name);
    const inGroup = sameKind.filter((each) => groupOf(each) === group);
    return inGroup.find((each) => each.apiVersion === apiVersion) ?? inGroup.at(-1) ?? sameKind.at(-1);
  };
  const correct = findBestMatch(kind);
  const release = removedIn(apiVersion, kind);
  const reportApiVersion = (message: string): undefined => {
    object.at('apiVersion').report('NotSupported', message);
  };
  if (release && kind === 'PodSecurityPolicy') {
    return reportApiVersion('PodSecurityPolicy was removed in Kubernetes 1.25: use Pod Security Admission');
  }
  if (correct && release) {
    return reportApiVersion(`${apiVersion} ${kind} was removed in Kubernetes ${release}: use ${correct.apiVersion}`);
  }
  // A CRD's group must contain a dot, so no CRD can add a kind to any other group.
  const isClosed = isBuiltInGroup(group) || !group.includes('.');
  if (correct && (isClosed || editDistance(group, groupOf(correct)) <= 1)) {
    return reportApiVersion(`${kind} is not served in ${formatValue(apiVersion)}: use ${correct.apiVersion}`);
  }
  const intended = isClosed ? findBestMatch(findIntendedKind(kind, group, catalog) ?? '') : undefined;
  // Other tools' files also use groups without a dot, such as `skaffold/v3`, so that alone is not an error.
  if (!isBuiltInGroup(group) && !intended) return 'unknown';
  const where = intended?.apiVersion === apiVersion ? '' : ` in ${intended?.apiVersion}`;
  const hint = intended && `Did you mean ${formatValue(intended.kind)}${where}?`;
  object.at('kind').report('NotSupported', `there is no kind ${formatValue(kind)} in ${formatValue(apiVersion)}`, hint);
  return undefined;
}

/** Returns the kind that was probably meant: by plural or short name, or else by spelling, in `group` first. */
function findIntendedKind(written: string, group: string, catalog: Catalog): string | undefined {
  const all = catalog.all();
  const word = written.toLowerCase();
  const named = all.find(({ kind, plural, shortNames }) => [kind.toLowerCase(), plural, ...shortNames].includes(word));
  const inGroup = all.filter((each) => each.group === group).map(({ kind }) => kind);
  const anywhere = [...all, ...UNSERVED].map(({ kind }) => kind);
  return named?.kind ?? findClosest(written, inGroup) ?? findClosest(written, anywhere);
}

export function unknownKindHint({ apiVersion, kind }: JsonObject, catalog: Catalog): string {
  const all = catalog.all(String(apiVersion).split('/')[0]);
  const siblings = all.filter((each) => each.apiVersion === apiVersion).map((each) => each.kind);
  const sameKind = all.filter((each) => each.kind === kind).map((each) => each.apiVersion);
  if (isUnservedKind(String(kind))) return 'It needs a feature gate, or is only sent to a subresource.';
  const guess =
    apiGroupHint(apiVersion) ?? didYouMean(String(kind), siblings) ?? didYouMean(String(apiVersion), sameKind);
  return guess ?? 'Give its CustomResourceDefinition together with it; `lxpod check` also takes one through --crd.';
}
