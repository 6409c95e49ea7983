import { type Catalog, redisResources } from './catalog.ts';
import type { Field } from './field.ts';
import { type JsonObject, own, show } from './json.ts';
import { didYouMean, nearest } from './nearest.ts';
import { REDIS_GROUP } from './redis/definition.ts';
import { reportWrongType } from './schema/decode-scalar.ts';
import type { Resource } from './schema/schema.ts';

/** The release that stopped serving a version, with the kinds that went earlier or later than the rest. */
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
 * Finds an object's kind, or reports why no server could have it. Returns 'unknown' for one that a
 * CRD or a feature gate may add: the API server's verdict on that depends on the cluster.
 */
export function identify(object: Field<JsonObject>, catalog: Catalog): Resource | 'unknown' | undefined {
  const { apiVersion, kind } = object.value;
  if (typeof apiVersion !== 'string' || typeof kind !== 'string' || !apiVersion || !kind) {
    for (const key of ['apiVersion', 'kind']) {
      const field = object.at(key);
      const typed = nearest(key, Object.keys(object.value));
      const hint = typed && typed !== key ? `Is ${show(typed)} a slip for it?` : undefined;
      if (field.value == null || field.value === '') field.report('Required', 'Required value', hint);
      else if (typeof field.value !== 'string') reportWrongType(field, 'string');
    }
    return undefined;
  }
  const found = catalog.find(apiVersion, kind);
  if (found) return found;

  const [, group = ''] = apiVersion.split('/').reverse();
  const all = catalog.all();
  const namesakes = all.filter((each) => each.kind === kind);
  const right = namesakes.findLast((each) => each.group === group) ?? namesakes.at(-1);
  const removed = own(REMOVED, apiVersion);
  const release = own(removed, kind) ?? removed?.['*'];
  const refuse = (message: string): undefined => {
    object.at('apiVersion').report('NotSupported', message);
  };
  if (release && kind === 'PodSecurityPolicy') {
    return refuse('PodSecurityPolicy was removed in Kubernetes 1.25: use Pod Security Admission');
  }
  if (right && release) {
    return refuse(`${apiVersion} ${kind} was removed in Kubernetes ${release}: use ${right.apiVersion}`);
  }
  // A CRD's group has a dot in it, so any other is built in or doesn't exist.
  if (right && (right.group === group || !group.includes('.'))) {
    return refuse(`${kind} is not served in ${show(apiVersion)}: use ${right.apiVersion}`);
  }
  return 'unknown';
}

export function hintForUnknownKind({ apiVersion, kind }: JsonObject, catalog: Catalog): string {
  const all = [...catalog.all(), ...(String(apiVersion).startsWith(REDIS_GROUP) ? redisResources() : [])];
  const siblings = all.filter((each) => each.apiVersion === apiVersion).map((each) => each.kind);
  const namesakes = all.filter((each) => each.kind === kind).map((each) => each.apiVersion);
  const guess = didYouMean(String(kind), siblings) ?? didYouMean(String(apiVersion), namesakes);
  return guess ?? 'Give its CustomResourceDefinition together with it; `lxpod check` also takes one through --crd.';
}
