import { expect, test } from 'vitest';
import { withValue } from '../../../../src/kube/policy/engine/paths.ts';
import { getNamespaceStandards, validateNamespaceLabels } from '../../../../src/kube/policy/pod-security/admission.ts';
import { applyExclusions, checkPod, describeViolations } from '../../../../src/kube/policy/pod-security/standard.ts';

const toStandard = (level, version = 'latest') => ({ level, version });
const CONTEXT = 'containers.0.securityContext';
const securityContext = { allowPrivilegeEscalation: false, capabilities: { drop: ['ALL'] } };
const RESTRICTED = {
  spec: {
    securityContext: { runAsNonRoot: true, seccompProfile: { type: 'RuntimeDefault' } },
    containers: [{ name: 'web', image: 'web:1', securityContext }],
  },
};

const podWith = (path, value) =>
  withValue(RESTRICTED, ['spec', ...path.split('.').map((step) => (step === '0' ? 0 : step))], value);
const controls = (pod, ...standard) => [
  ...new Set(checkPod(pod, toStandard(...standard)).map(({ control }) => control)),
];

test.each([
  ['hostPID', true, 'Host Namespaces'],
  ['volumes.0.hostPath.path', '/', 'HostPath Volumes'],
  ['ephemeralContainers.0.securityContext.privileged', true, 'Privileged Containers'],
  ['initContainers.0.ports.0.hostPort', 80, 'Host Ports'],
  ['containers.0.lifecycle.preStop.httpGet.host', 'a', 'Host Probes / Lifecycle Hooks'],
  [`${CONTEXT}.capabilities.add`, ['CHOWN', 'NET_RAW'], 'Capabilities'],
  [`${CONTEXT}.procMount`, 'Unmasked', '/proc Mount Type'],
  [`${CONTEXT}.seccompProfile.type`, 'Unconfined', 'Seccomp'],
  ['securityContext.appArmorProfile.type', 'Unconfined', 'AppArmor'],
  ['securityContext.seLinuxOptions.role', 'a', 'SELinux'],
  ['securityContext.sysctls.0.name', 'kernel.msgmax', 'Sysctls'],
  ['securityContext.windowsOptions.hostProcess', true, 'HostProcess'],
])('baseline refuses %s: %j', (path, value, control) => {
  expect(controls(podWith(path, value), 'baseline')).toEqual([control]);
});

test.each([
  [`${CONTEXT}.allowPrivilegeEscalation`, undefined, 'Privilege Escalation'],
  [`${CONTEXT}.capabilities.drop`, ['NET_RAW'], 'Capabilities'],
  [`${CONTEXT}.capabilities.add`, ['CHOWN'], 'Capabilities'],
  [`${CONTEXT}.runAsNonRoot`, false, 'Running as Non-root'],
  ['securityContext.runAsNonRoot', undefined, 'Running as Non-root'],
  ['securityContext.runAsUser', 0, 'Running as Non-root user'],
  ['securityContext.seccompProfile', undefined, 'Seccomp'],
  ['volumes.0.nfs.path', '/', 'Volume Types'],
])('only restricted refuses %s: %j', (path, value, control) => {
  const pod = podWith(path, value);
  expect([controls(pod, 'baseline'), controls(pod, 'restricted')]).toEqual([[], [control]]);
});

test('a version has the controls and the allowed values of its time', () => {
  const sysctl = podWith('securityContext.sysctls.0.name', 'net.ipv4.tcp_rmem');
  expect([controls(sysctl, 'baseline', 'v1.31'), controls(sysctl, 'baseline', 'v1.32')]).toEqual([['Sysctls'], []]);
  expect(controls(podWith('securityContext.runAsUser', 0), 'restricted', 'v1.22')).toEqual([]);
});

test('a refusal names the container, the field and the value', () => {
  const standard = toStandard('baseline');
  expect(describeViolations(checkPod(podWith('containers.0.ports.0.hostPort', 80), standard), standard)).toBe(
    'PodSecurity "baseline:latest": hostPort (container "web" must not set ports[0].hostPort=80)',
  );
});

test.each([
  [{ images: ['web:*'] }, 0],
  [{ images: ['db:*'] }, 1],
  [{}, 1],
  [{ images: ['*'], restrictedField: 'spec.containers[*].securityContext.capabilities.add', values: ['NET_*'] }, 0],
  [{ images: ['*'], restrictedField: 'spec.containers[*].securityContext.capabilities.add', values: ['NET_RAW'] }, 1],
  [{ images: ['*'], restrictedField: 'spec.initContainers[*].securityContext.capabilities.add', values: ['*'] }, 1],
])('the exclusion %j leaves %i', (exclusion, left) => {
  const violations = checkPod(podWith(`${CONTEXT}.capabilities.add`, ['NET_RAW', 'NET_ADMIN']), toStandard('baseline'));
  expect(applyExclusions(violations, [{ controlName: 'Capabilities', ...exclusion }])).toHaveLength(left);
});

test('a mistyped enforce label is refused, and until then means restricted', () => {
  const labels = { 'pod-security.kubernetes.io/enforce': 'basline' };
  const strictest = { level: 'restricted', version: 'latest' };
  expect(getNamespaceStandards(labels)).toEqual({
    enforce: strictest,
    warn: strictest,
    audit: { ...strictest, level: 'privileged' },
  });
  expect(validateNamespaceLabels(labels)).toMatchObject([{ key: 'pod-security.kubernetes.io/enforce' }]);
});
