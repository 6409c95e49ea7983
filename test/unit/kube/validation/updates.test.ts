import { expect, test } from 'vitest';
import { decode } from '../../../../src/kube/machinery/decode/decode.ts';
import { findBuiltInResource } from '../../../../src/kube/machinery/schema/catalog.ts';
import { validateUpdate } from '../../../../src/kube/validation/validate.ts';
import { changed, fixture, pod, summary } from '../../../support/manifests.ts';

function update(before, changes, subresource) {
  const resource = findBuiltInResource(before.apiVersion, before.kind);
  const old = decode(before, resource).object;
  return validateUpdate(decode(changed(old, changes), resource).object, { old, resource, subresource });
}

const WEB = 'spec.containers.0';
const sized = changed(pod, { [`${WEB}.resources`]: { requests: { cpu: '1' }, limits: { cpu: '2' } } });
const debugged = changed(pod, { 'spec.ephemeralContainers': [{ name: 'debug', image: 'busybox' }] });
const bound = fixture('PersistentVolumeClaim', { status: { phase: 'Bound', capacity: { storage: '10Gi' } } });
const deleting = changed(pod, { 'metadata.deletionTimestamp': '2025-01-31T12:00:00Z' });
const service = fixture('Service', { 'spec.clusterIP': '10.0.0.1', 'spec.clusterIPs': ['10.0.0.1'] });

// prettier-ignore
test.each([
  ['an image', pod, { [`${WEB}.image`]: 'nginx:2', 'metadata.labels': { a: 'b' } }, []],
  ['a zero that means "not set"', pod, { 'spec.hostNetwork': false, [`${WEB}.args`]: [] }, []],
  ['a command', pod, { [`${WEB}.command`]: ['sh'] }, ['Forbidden spec']],
  ['another container', pod, { 'spec.containers.1': { name: 'b', image: 'b' } }, ['Forbidden spec.containers']],
  ['a longer deadline', fixture('Pod'), { 'spec.activeDeadlineSeconds': 101 }, ['Invalid spec.activeDeadlineSeconds']],
  ['one more toleration', fixture('Pod/placement'), { 'spec.tolerations.2': { operator: 'Exists' } }, []],
  ['a changed toleration', fixture('Pod/placement'), { 'spec.tolerations.0.value': 'db' }, ['Forbidden spec.tolerations']],
  ['a gate removed and the choice narrowed', fixture('Pod/placement'), { 'spec.schedulingGates': [], 'spec.nodeSelector.a': 'b' }, []],
  ['a finalizer during deletion', deleting, { 'metadata.finalizers': ['a.b/c'] }, ['Forbidden metadata.finalizers']],
  ['an immutable Secret', fixture('Secret'), { 'data.username': 'YQ==' }, ['Forbidden data']],
  ["a Secret's type", fixture('Secret/tls'), { type: 'Opaque' }, ['Invalid type']],
  ['a ConfigMap', fixture('ConfigMap'), { 'data.mode': 'slow', immutable: true }, []],
  ['a selector', fixture('Deployment'), { 'spec.selector.matchExpressions': [] }, ['Invalid spec.selector']],
  ["a StatefulSet's Service", fixture('StatefulSet'), { 'spec.serviceName': 'other' }, ['Forbidden spec']],
  ["a Job's template", fixture('Job/manual'), { [`spec.template.${WEB}.image`]: 'other' }, ['Invalid spec.template']],
  ["a suspended Job's nodes", fixture('Job/manual'), { 'spec.template.spec.nodeSelector': { a: 'b' } }, []],
  ['a cluster IP', service, { 'spec.clusterIP': '10.0.0.2', 'spec.clusterIPs': ['10.0.0.2'] }, ['Invalid spec.clusterIPs[0]']],
  ['a bound claim that grows', bound, { 'spec.resources.requests.storage': '11Gi' }, []],
  ['a bound claim that shrinks', bound, { 'spec.resources.requests.storage': '9Gi' }, ['Forbidden spec.resources.requests.storage']],
  ['an unbound claim that grows', fixture('PersistentVolumeClaim'), { 'spec.resources.requests.storage': '11Gi' }, ['Forbidden spec']],
  ["a volume's source", fixture('PersistentVolume'), { 'spec.local.path': '/other' }, ['Forbidden spec.persistentvolumesource']],
])('%s', (_, before, changes, errors) => expect(summary(update(before, changes))).toEqual(errors));

// prettier-ignore
test.each([
  ['resize', sized, { [`${WEB}.resources.limits.cpu`]: '3' }, []],
  ['resize', sized, { [`${WEB}.resources.limits`]: undefined }, ['Forbidden spec.containers[0].resources.limits']],
  ['resize', sized, { [`${WEB}.resources.limits.ephemeral-storage`]: '1Gi' }, ['Forbidden spec']],
  ['resize', sized, { [`${WEB}.name`]: 'other' }, ['Forbidden spec.containers[0].name']],
  ['resize', pod, { [`${WEB}.resources.requests`]: { cpu: '1' } }, ['Invalid spec']],
  ['ephemeralcontainers', pod, { spec: debugged.spec }, []],
  ['ephemeralcontainers', debugged, { 'spec.ephemeralContainers.0.image': 'other' }, ['Forbidden spec.ephemeralContainers']],
  ['ephemeralcontainers', pod, { 'spec.ephemeralContainers': [{ name: 'web', image: 'a' }] }, ['Duplicate spec.ephemeralContainers[0].name']],
])('the subresource %s, case %#', (subresource, before, changes, errors) => {
  expect(summary(update(before, changes, subresource))).toEqual(errors);
});

test('the hint names what changed', () => {
  expect(update(pod, { [`${WEB}.workingDir`]: '/srv' })[0].hint).toBe('spec.containers[0].workingDir has changed.');
});
