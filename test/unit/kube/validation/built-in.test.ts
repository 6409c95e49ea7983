import { describe, expect, test } from 'vitest';
import { changed, errorsOf, fixture, fixtures, pod } from '../../../support/manifests.ts';

test.each(fixtures.map((object) => [object.kind, object.metadata.name, object]))('%s %s is valid', (_, __, object) => {
  expect(errorsOf(object)).toEqual([]);
});

const WEB = 'spec.containers.0';
const web = 'spec.containers[0]';
const TERM = 'spec.affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms';

// Each row is a fixture, a field, the value that it is given, and the errors that kube-apiserver reports.
// prettier-ignore
const CASES = [
  ['Pod', 'metadata.name', 'Web', 'Invalid metadata.name'],
  ['Pod', 'metadata.labels.app', 'two words', 'Invalid metadata.labels'],
  ['Pod', 'metadata.finalizers', ['keep'], 'Invalid metadata.finalizers[0]'],
  ['Pod', 'metadata.ownerReferences.1.controller', true, 'Invalid metadata.ownerReferences'],
  ['Pod', 'spec.initContainers.0.name', 'web', 'Duplicate spec.initContainers[0].name'],
  ['Pod', 'spec.initContainers.1.restartPolicy', undefined, 'Forbidden spec.initContainers[1].lifecycle', 'Forbidden spec.initContainers[1].startupProbe'],
  ['Pod', `${WEB}.image`, ' nginx', `Invalid ${web}.image`],
  ['Pod', `${WEB}.ports.0.containerPort`, 65536, `Invalid ${web}.ports[0].containerPort`],
  ['Pod', `${WEB}.ports.1`, { containerPort: 81, hostPort: 8080 }, `Duplicate ${web}.ports[1].hostPort`],
  ['Pod', `${WEB}.env.0.name`, 'A=B', `Invalid ${web}.env[0].name`],
  ['Pod', `${WEB}.env.1.value`, 'too', `Invalid ${web}.env[1].valueFrom`],
  ['Pod', `${WEB}.env.3.valueFrom.resourceFieldRef.divisor`, '1Ki', `Invalid ${web}.env[3].valueFrom.resourceFieldRef.divisor`],
  ['Pod', `${WEB}.envFrom.0`, { prefix: 'A' }, `Invalid ${web}.envFrom`],
  ['Pod', `${WEB}.resources.requests.cpu`, '1001m', `Invalid ${web}.resources.requests`],
  ['Pod', `${WEB}.resources.limits.hugepages-2Mi`, '3Mi', `Invalid ${web}.resources.limits[hugepages-2Mi]`, `Invalid ${web}.resources.requests[hugepages-2Mi]`],
  ['Pod', `${WEB}.resources.claims.0.name`, 'tpu', `NotFound ${web}.resources.claims[0]`],
  ['Pod', `${WEB}.volumeMounts.0.name`, 'missing', `NotFound ${web}.volumeMounts[0].name`],
  ['Pod', `${WEB}.volumeMounts.0.subPath`, '../up', `Invalid ${web}.volumeMounts.subPath`],
  ['Pod', `${WEB}.volumeMounts.1.mountPath`, '/tmp', `Invalid ${web}.volumeMounts[1].mountPath`],
  ['Pod', `${WEB}.livenessProbe.successThreshold`, 2, `Invalid ${web}.livenessProbe.successThreshold`],
  ['Pod', `${WEB}.readinessProbe.tcpSocket`, { port: 80 }, `Forbidden ${web}.readinessProbe.tcpSocket`],
  ['Pod', `${WEB}.lifecycle.preStop.sleep.seconds`, 21, `Invalid ${web}.lifecycle.preStop.sleep`],
  ['Pod', `${WEB}.securityContext.privileged`, true, `Invalid ${web}.securityContext`],
  ['Pod', `${WEB}.securityContext.seccompProfile.type`, 'Unconfined', `Forbidden ${web}.securityContext.seccompProfile.type`],
  ['Pod', 'spec.containers.1.securityContext', undefined, 'Forbidden spec.containers[1].volumeMounts.mountPropagation'],
  ['Pod/placement', 'spec.nodeName', 'one', 'Forbidden spec.nodeName'],
  ['Pod/placement', 'spec.tolerations.1.value', 'x', 'Invalid spec.tolerations[1].operator'],
  ['Pod/placement', `${TERM}.0.matchExpressions.1.values`, ['1', '2'], `Required ${TERM}[0].matchExpressions[1].values`],
  ['Pod/placement', 'spec.topologySpreadConstraints.0.matchLabelKeys', ['app'], 'Invalid spec.topologySpreadConstraints[0][0]'],
  ['Pod/sandbox-', 'spec.hostNetwork', true, 'Invalid spec.securityContext.sysctls[0].name', 'Forbidden spec.hostNetwork'],
  ['Pod/sandbox-', 'spec.dnsConfig', undefined, 'Required spec.dnsConfig'],
  ['Pod/sandbox-', 'spec.resources.requests.cpu', '300m', 'Invalid spec.resources.requests[cpu]'],
  ['Pod/windows', 'spec.securityContext.runAsUser', 1, 'Forbidden spec.securityContext.runAsUser'],
  ['Pod/windows', 'spec.containers.1.ports.0.hostPort', 82, 'Invalid spec.containers[1].ports[0].hostPort'],
  ['Pod/volumes', 'spec.volumes.0.hostPath.path', '/a/../b', 'Invalid spec.volumes[0].hostPath.path', `NotFound ${web}.volumeMounts[0].name`],
  ['Pod/volumes', 'spec.volumes.1.secret.defaultMode', 644, 'Invalid spec.volumes[1].secret.defaultMode'],
  ['Pod/volumes', 'spec.volumes.2.configMap.items.0.path', '..data', 'Invalid spec.volumes[2].configMap.items[0].path'],
  ['Pod/volumes', 'spec.volumes.7.emptyDir', {}, 'Forbidden spec.volumes[7].nfs'],
  ['PodTemplate', 'template.spec.volumes.1.gcePersistentDisk.pdName', '', 'Required template.spec.volumes[1].persistentDisk.pdName'],
  ['Deployment', 'spec.template.metadata.labels.app', 'other', 'Invalid spec.template.metadata.labels'],
  ['Deployment', 'spec.template.spec.restartPolicy', 'Never', 'NotSupported spec.template.spec.restartPolicy'],
  ['Deployment', 'spec.strategy.rollingUpdate.maxUnavailable', '0%', 'Invalid spec.strategy.rollingUpdate.maxUnavailable'],
  ['ReplicaSet', 'spec.selector', {}, 'Invalid spec.selector'],
  ['ReplicationController', 'spec.template', undefined, 'Required spec.template'],
  ['DaemonSet', 'spec.updateStrategy.rollingUpdate.maxUnavailable', 1, 'Invalid spec.updateStrategy.rollingUpdate.maxSurge'],
  ['StatefulSet', 'metadata.name', 'a.b', 'Invalid metadata.name'],
  ['StatefulSet', 'spec.volumeClaimTemplates.0.spec.resources', {}, 'Required spec.volumeClaimTemplates[0].spec.resources[storage]'],
  ['Job', 'spec.template.spec.restartPolicy', undefined, 'Required spec.template.spec.restartPolicy'],
  ['Job', 'spec.successPolicy.rules.0.succeededIndexes', '3,1', 'Invalid spec.successPolicy.rules[0].succeededIndexes', 'Invalid spec.successPolicy.rules[0].succeededCount'],
  ['Job', 'spec.podFailurePolicy.rules.0.onExitCodes.values', [2, 1], 'Invalid spec.podFailurePolicy.rules[0].onExitCodes.values'],
  ['Job/manual', 'spec.manualSelector', false, 'Invalid spec.selector'],
  ['CronJob', 'spec.schedule', '0 0 * * 7', 'Invalid spec.schedule'],
  ['CronJob', 'spec.timeZone', 'Europe/BERLIN', 'Invalid spec.timeZone'],
  ['CronJob', 'metadata.name', 'x'.repeat(53), 'Invalid metadata.name'],
  ['Service', 'metadata.name', '1web', 'Invalid metadata.name'],
  ['Service', 'spec.ports.1.name', undefined, 'Required spec.ports[1].name'],
  ['Service', 'spec.externalIPs', ['127.0.0.1'], 'Invalid spec.externalIPs[0]'],
  ['Service/db', 'spec.type', 'NodePort', 'Invalid spec.clusterIPs[0]'],
  ['ConfigMap', 'data', { 'a/b': '' }, 'Invalid data[a/b]'],
  ['ConfigMap', 'data.mode', 'é'.repeat(600_000), 'TooLong []'],
  ['Secret/tls', 'data', {}, 'Required data[tls.crt]', 'Required data[tls.key]'],
  ['Secret/registry', 'stringData', { '.dockerconfigjson': '[' }, 'Invalid data[.dockerconfigjson]'],
  ['PersistentVolumeClaim', 'spec.accessModes.1', 'ReadWriteOncePod', 'Forbidden spec.accessModes'],
  ['PersistentVolumeClaim', 'spec.dataSource.name', 'friday', 'Invalid spec'],
  ['PersistentVolume', 'spec.nodeAffinity', undefined, 'Required spec.nodeAffinity'],
  ['PersistentVolume/host', 'spec.hostPath.path', '/', 'Forbidden spec.persistentVolumeReclaimPolicy'],
  ['Namespace', 'spec.finalizers', ['keep'], 'Invalid spec.finalizers'],
  ['Ingress', 'spec.rules.0.host', '10.0.0.1', 'Invalid spec.rules[0].host'],
  ['Ingress', 'spec.rules.0.http.paths.0.pathType', undefined, 'Required spec.rules[0].http.paths[0].pathType'],
  ['NetworkPolicy', 'spec.ingress.0.from.0.ipBlock.except', ['11.0.0.0/16'], 'Invalid spec.ingress[0].from[0].ipBlock.except[0]'],
  ['LimitRange', 'spec.limits.0.default.cpu', 3, 'Invalid spec.limits[0].default[cpu]'],
];

describe.each([...new Set(CASES.map(([id]) => id))])('%s', (id) => {
  const cases = CASES.filter(([each]) => each === id).map(([, path, value, ...errors]) => ({ path, value, errors }));
  test.each(cases)('$path: $errors', ({ path, value, errors }) => {
    expect(new Set(errorsOf(fixture(id, { [path]: value })))).toEqual(new Set(errors));
  });
});

test('every error is reported at once, and none that only follows from a malformed value', () => {
  const object = changed(pod, {
    'metadata.name': 'Web',
    [`${WEB}.image`]: ['nginx'],
    [`${WEB}.tty`]: 'yes',
    'spec.dns': 1,
  });
  expect(errorsOf(object)).toEqual([
    `Malformed ${web}.image`,
    `Malformed ${web}.tty`,
    'Unknown spec.dns',
    'Invalid metadata.name',
  ]);
});

test('other built-in kinds have their required fields and enumerations checked', () => {
  const storageClass = { apiVersion: 'storage.k8s.io/v1', kind: 'StorageClass', metadata: { name: 'fast' } };
  expect(errorsOf({ ...storageClass, reclaimPolicy: 'Keep' })).toEqual([
    'Required provisioner',
    'NotSupported reclaimPolicy',
  ]);
  const binding = { apiVersion: 'rbac.authorization.k8s.io/v1', kind: 'RoleBinding', metadata: { name: 'a:b' } };
  expect(errorsOf({ ...binding, roleRef: { kind: 'Role', name: 'reader' } })).toEqual([]);
});

test('an object past the size of a request is refused as a whole', () => {
  expect(errorsOf(fixture('ConfigMap', { 'data.mode': 'x'.repeat(4 << 20) }))).toEqual(['Malformed ']);
});
