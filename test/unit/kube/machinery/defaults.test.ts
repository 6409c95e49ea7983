import { expect, test } from 'vitest';
import { applyDefaults } from '../../../../src/cmd/library.ts';
import { withJobSelector } from '../../../../src/kube/machinery/decode/defaults.ts';
import { getQosClass } from '../../../../src/kube/machinery/pod.ts';
import { changed, fixture, pod } from '../../../support/manifests.ts';

const containerWith = (fields) =>
  applyDefaults(changed(pod, { 'spec.containers.0': { name: 'web', ...fields } })).spec.containers[0];

test("a Pod gets the API server's defaults, in a copy", () => {
  const before = structuredClone(pod);
  expect(applyDefaults(pod).spec).toEqual({
    containers: [
      {
        name: 'web',
        image: 'nginx',
        imagePullPolicy: 'Always',
        resources: {},
        terminationMessagePath: '/dev/termination-log',
        terminationMessagePolicy: 'File',
      },
    ],
    dnsPolicy: 'ClusterFirst',
    enableServiceLinks: true,
    restartPolicy: 'Always',
    schedulerName: 'default-scheduler',
    securityContext: {},
    terminationGracePeriodSeconds: 30,
  });
  expect(pod).toEqual(before);
});

test.each([
  ['nginx:latest', 'Always'],
  ['localhost:5000/nginx', 'Always'],
  ['nginx:1', 'IfNotPresent'],
  [`nginx@sha256:${'a'.repeat(64)}`, 'IfNotPresent'],
  ['Not An Image', 'IfNotPresent'],
])('%s is pulled %s', (image, policy) => expect(containerWith({ image }).imagePullPolicy).toBe(policy));

test('requests come from limits in a Pod, but not in a template', () => {
  const resources = { limits: { cpu: 0.5, memory: '1.5Gi' }, requests: { cpu: '0.0001' } };
  expect(containerWith({ resources }).resources).toEqual({
    limits: { cpu: '500m', memory: '1536Mi' },
    requests: { cpu: '1m', memory: '1536Mi' },
  });
  expect(applyDefaults(fixture('Deployment')).spec.template.spec.containers[0].resources).toEqual({
    limits: { cpu: '1' },
  });
});

test('what the server takes for "not set" is left out, and what it keeps is kept', () => {
  const container = containerWith({
    args: [],
    tty: false,
    workingDir: '',
    env: null,
    securityContext: { privileged: false, runAsUser: 0 },
  });
  for (const key of ['args', 'tty', 'workingDir', 'env']) expect(container).not.toHaveProperty(key);
  expect(container.securityContext).toEqual({ privileged: false, runAsUser: 0 });
});

test("a Secret's stringData is folded into its data", () => {
  const secret = applyDefaults(fixture('Secret', { stringData: JSON.parse('{"username": "é", "__proto__": "a"}') }));
  expect(Object.entries(secret.data)).toEqual([
    ['username', 'w6k='],
    ['__proto__', 'YQ=='],
  ]);
  expect(secret).not.toHaveProperty('stringData');
});

test("a Job's selector names its UID", () => {
  const { spec } = withJobSelector(fixture('Job', { 'metadata.uid': '7' }));
  expect(spec.selector).toEqual({ matchLabels: { 'batch.kubernetes.io/controller-uid': '7' } });
  expect(spec.template.metadata.labels).toMatchObject({ app: 'work', 'job-name': 'indexed', 'controller-uid': '7' });
});

test.each([
  [{}, 'BestEffort'],
  [{ limits: { cpu: 1 } }, 'Burstable'],
  [{ limits: { cpu: 1, memory: '1Gi' }, requests: { cpu: '1000m' } }, 'Guaranteed'],
])('resources %j make a Pod %s', (resources, expected) => {
  expect(getQosClass(applyDefaults(changed(pod, { 'spec.containers.0.resources': resources })).spec)).toBe(expected);
});

test('an object that cannot be decoded is refused, so that no field is lost', () => {
  expect(() => applyDefaults(changed(pod, { 'spec.host': 'a' }))).toThrow('spec.host: unknown field "host"');
});
