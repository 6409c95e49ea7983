import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { afterAll, describe, expect, test } from 'vitest';
import { BUILT_IN_RESOURCES } from '../../../../src/kube/machinery/schema/catalog.ts';
import { readManifests } from '../../../../src/kube/manifest/read.ts';
import { compilePolicies } from '../../../../src/kube/policy/loader/load.ts';
import { startApi } from '../../../support/api.ts';
import { command } from '../../../support/command.ts';
import { checkObjects } from '../../../support/manifests.ts';

const object = (apiVersion, kind) => ({ apiVersion, kind, metadata: { name: 'a' } });
const remarks = (...type) =>
  checkObjects(object(...type)).map(({ severity, message, hint = '' }) => `${severity}: ${message}. ${hint}`);

test.each([
  ['v1', 'pod', 'there is no kind "pod" in "v1". Did you mean "Pod"?'],
  ['v1', 'Pods', 'Did you mean "Pod"?'],
  ['v1', 'PVC', 'Did you mean "PersistentVolumeClaim"?'],
  ['v1', 'deployment', 'Did you mean "Deployment" in apps/v1?'],
  ['v1', 'Widget', 'there is no kind "Widget" in "v1"'],
  ['v2', 'Pod', 'use v1'],
  ['apps/v1', 'Deploymnet', 'Did you mean "Deployment"?'],
  ['app/v1', 'statefulset', 'Did you mean "StatefulSet" in apps/v1?'],
  ['apps/v1beta1', 'deployment', 'Did you mean "Deployment" in apps/v1?'],
  ['autoscaling/v1', 'hpa', 'Did you mean "HorizontalPodAutoscaler"?'],
  ['networking.k8s.io/v1', 'Gateway', 'there is no kind "Gateway" in "networking.k8s.io/v1"'],
  ['networking.k8s.io/v1', 'Pod', 'use v1'],
  ['networking.k8s.oi/v1', 'Ingress', 'use networking.k8s.io/v1'],
  ['certificates.k8s.io/v1', 'ClusterTrustBundle', 'use certificates.k8s.io/v1beta1'],
  ['app.redislabs.com/v2', 'RedisEnterpriseCluster', 'use app.redislabs.com/v1'],
])('%s %s is an error', (apiVersion, kind, message) => {
  expect(remarks(apiVersion, kind)).toEqual([expect.stringMatching(/^error: /)]);
  expect(remarks(apiVersion, kind)[0]).toContain(message);
});

test('every built-in kind is found from its name in lower case', () => {
  for (const { apiVersion, kind } of BUILT_IN_RESOURCES) {
    expect(remarks(apiVersion, kind.toLowerCase())[0]).toMatch(new RegExp(`^error: .*Did you mean "${kind}"\\?$`));
  }
});

test.each([
  ['gateway.networking.k8s.io/v1', 'Gateway'],
  ['serving.knative.dev/v1', 'Service'],
  ['skaffold/v3', 'Config'],
  ['admissionregistration.k8s.io/v1beta1', 'MutatingAdmissionPolicy'],
  ['policy/v1', 'Eviction'],
])('%s %s may exist, so it gets only a warning', (apiVersion, kind) => {
  expect(remarks(apiVersion, kind)).toEqual([expect.stringMatching(/^warning: .* was not checked/)]);
});

const policy = (kinds) => ({
  apiVersion: 'kyverno.io/v1',
  kind: 'ClusterPolicy',
  metadata: { name: 'p' },
  spec: { rules: [{ name: 'r', match: { any: [{ resources: { kinds } }] }, validate: { deny: {} } }] },
});

describe('in a policy', () => {
  const diagnose = (source) => compilePolicies(readManifests(JSON.stringify(source)).manifests).diagnostics;
  const celPolicy = (apiGroups, resources) => ({
    ...object('policies.kyverno.io/v1', 'ValidatingPolicy'),
    spec: {
      matchConstraints: { resourceRules: [{ apiGroups, apiVersions: ['v1'], operations: ['CREATE'], resources }] },
      validations: [{ expression: 'false' }],
    },
  });

  test.each([
    [policy(['pod']), 'Pod'],
    [policy(['Service', 'v1/pods/exec']), 'Pod'],
    [policy(['apps/v1/Deploymnt']), 'Deployment'],
    [celPolicy([''], ['Pod']), 'pods'],
    [celPolicy(['apps'], ['deployment/scale']), 'deployments'],
  ])('a mistyped kind is an error (%#)', (source, meant) => {
    expect(diagnose(source)).toMatchObject([{ severity: 'error', message: expect.stringContaining(`"${meant}"?`) }]);
  });

  test('the API refuses one too, unless the stored policy has it', async (context) => {
    const api = await startApi();
    context.onTestFinished(() => api.close());
    const [path, body] = ['/apis/kyverno.io/v1/clusterpolicies', policy(['pod'])];
    expect((await api.send('POST', path, { body })).body.message).toContain('did you mean "Pod"?');
    await api.send('POST', `${path}?fieldValidation=Ignore`, { body });
    const patch = { type: 'application/merge-patch+json', body: { metadata: { labels: { a: 'b' } } } };
    expect((await api.send('PATCH', `${path}/p`, patch)).code).toBe(200);
  });

  test("wildcards and CRDs' kinds pass", () => {
    expect(diagnose(policy(['*', 'Po?', 'Pool', 'ClusterRule', 'a.example/v1/Pods', 'Pod/exec', 'Scale']))).toEqual([]);
    expect(diagnose(celPolicy(['a.example'], ['pools']))).toEqual([]);
    expect(diagnose(celPolicy([''], ['*', 'pods/exec']))).toEqual([]);
  });
});

describe('the commands', () => {
  const root = mkdtempSync(`${tmpdir()}/lxpod-kinds-`);
  afterAll(() => rmSync(root, { recursive: true }));
  writeFileSync(`${root}/policy.json`, JSON.stringify(policy(['Pod'])));

  test.each(['check -', 'policy apply policy.json --resource -', 'apply -f -', 'run -'])('%s fails', async (line) => {
    const { status, stdout, stderr } = await command({ root }, line, { input: object('v1', 'pod') });
    expect([status, stdout + stderr]).toEqual([1, expect.stringMatching(/^<stdin>:3:10: error: .*mean "Pod"\?/s)]);
  });

  test('a mistyped kind beside the policies is reported', async () => {
    const input = object('admissionregistration.k8s.io/v1', 'ValidatingAdmisionPolicy');
    const { status, stderr } = await command({ root }, 'policy apply policy.json - --resource policy.json', { input });
    expect([status, stderr]).toEqual([1, expect.stringContaining('Did you mean "ValidatingAdmissionPolicy"?')]);
  });

  test('policy apply still evaluates a version that was removed', async () => {
    const input = object('batch/v1beta1', 'CronJob');
    const { stdout, stderr } = await command({ root }, 'policy apply policy.json --resource -', { input });
    expect(stderr).toContain('warning: apiVersion: batch/v1beta1 CronJob was removed');
    expect(stdout).toContain('pass: ');
  });
});
