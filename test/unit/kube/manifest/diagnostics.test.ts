import { describe, expect, test } from 'vitest';
import { checkInputs } from '../../../../src/kube/manifest/check.ts';
import { renderDiagnostics } from '../../../../src/kube/manifest/report.ts';
import { changed, checkObjects, checkText, fixture, pod, POD } from '../../../support/manifests.ts';

const WEB = 'spec.containers.0';
const said = (findings) =>
  findings.map(({ field, message, hint }) => [field, message, hint].filter(Boolean).join(' | '));

describe('hints', () => {
  test.each([
    [`${WEB}.imagePullPolcy`, 'Never', 'Did you mean "imagePullPolicy"?'],
    [`${WEB}.working_dir`, '/', 'Did you mean "workingDir"?'],
    [`${WEB}.volumes`, [], 'It belongs in spec.'],
    [`${WEB}.runAsUser`, 1, 'It belongs in spec.containers[0].securityContext.'],
    ['spec.image', 'nginx', 'It belongs in spec.containers[].'],
    ['labels', {}, 'It belongs in metadata.'],
    ['spec.labels', {}, 'It belongs in metadata.'],
    ['spec.restartPolicy', 'never', 'Did you mean "Never"?'],
    [`${WEB}.args`, [80], 'Put it in quotes.'],
    [`${WEB}.ports`, [{ containerPort: '80' }], 'Remove the quotes.'],
    [`${WEB}.resources.limits.memory`, '512MB', 'Did you mean "512Mi"?'],
    ['spec.volumes', [{ name: 'a', secret: { secretName: 'a', defaultMode: 644 } }], 'Write 0644, or 420 in JSON.'],
    ['kind', 'Pdo', 'Did you mean "Pod"?'],
  ])('%s', (path, value, hint) => expect(checkObjects(changed(pod, { [path]: value }))).toMatchObject([{ hint }]));

  test.each([
    ['extensions/v1beta1', 'Ingress', 'was removed in Kubernetes 1.22: use networking.k8s.io/v1'],
    ['autoscaling/v2beta2', 'HorizontalPodAutoscaler', 'was removed in Kubernetes 1.26: use autoscaling/v2'],
    ['policy/v1beta1', 'PodSecurityPolicy', 'use Pod Security Admission'],
    ['v1', 'Deployment', 'use apps/v1'],
  ])('%s %s', (apiVersion, kind, message) => {
    expect(checkObjects({ apiVersion, kind })).toMatchObject([
      { severity: 'error', field: 'apiVersion', message: expect.stringContaining(message) },
    ]);
  });
});

describe('warnings', () => {
  const settings = fixture('ConfigMap');
  const reading = (reference) =>
    changed(pod, { [`${WEB}.env`]: [{ name: 'A', valueFrom: { configMapKeyRef: reference } }] });
  const service = (spec) => ({
    apiVersion: 'v1',
    kind: 'Service',
    metadata: { name: 'web' },
    spec: { ports: [{ port: 80 }], ...spec },
  });
  const at = 'spec.containers[0].env[0].valueFrom.configMapKeyRef';

  test('a key or a name that the files contradict', () => {
    expect(said(checkObjects(reading({ name: 'settings', key: 'mod' }), settings))).toEqual([
      `${at}.key | ConfigMap "settings" has no key "mod" | Did you mean "mode"?`,
    ]);
    expect(said(checkObjects(reading({ name: 'setings', key: 'mode' }), settings))).toEqual([
      `${at}.name | the checked files have no ConfigMap named "setings" in this namespace | Did you mean "settings"?`,
    ]);
  });

  test('none for an optional reference, or a kind that the files lack', () => {
    expect(checkObjects(reading({ name: 'settings', key: 'mod', optional: true }), settings)).toEqual([]);
    expect(
      checkObjects(reading({ name: 'settings', key: 'mod' }), changed(settings, { 'metadata.namespace': 'other' })),
    ).toEqual([]);
    expect(checkObjects(service({ selector: { app: 'web' } }))).toEqual([]);
  });

  test('a Service that selects nothing, or names a port that its Pods lack', () => {
    const deployment = fixture('Deployment');
    const selector = { app: 'web' };
    expect(checkObjects(deployment, service({ selector, ports: [{ port: 80, targetPort: 'http' }] }))).toEqual([]);
    expect(checkObjects(deployment, service({ selector: { ...selector, tier: 'back' } }))).toMatchObject([
      { field: 'spec.selector' },
    ]);
    expect(checkObjects(deployment, service({ selector, ports: [{ port: 80, targetPort: 'htp' }] }))).toMatchObject([
      { severity: 'warning', field: 'spec.ports[0].targetPort', hint: 'Did you mean "http"?' },
    ]);
  });

  test("an Ingress's or a probe's port that isn't there", () => {
    expect(said(checkObjects(fixture('Ingress'), service({})))).toEqual([
      'spec.rules[0].http.paths[0].backend.service.port.name | Service "web" has no port "http"',
    ]);
    expect(said(checkObjects(changed(pod, { [`${WEB}.livenessProbe.httpGet.port`]: 'http' })))).toEqual([
      'spec.containers[0].livenessProbe.httpGet.port | the container has no port named "http"',
    ]);
  });

  test('a field that has no effect on lxpod', () => {
    expect(checkObjects(fixture('Deployment', { 'spec.template.spec.schedulerName': 'other' }))).toMatchObject([
      { severity: 'warning', rule: 'NoEffect', field: 'spec.template.spec.schedulerName' },
    ]);
  });

  test('a kind that has no effect on lxpod, or that it refuses', () => {
    const object = (apiVersion, kind, spec) => ({ apiVersion, kind, metadata: { name: 'a' }, spec });
    expect(
      checkObjects(
        object('storage.k8s.io/v1', 'CSIDriver', {}),
        object('networking.k8s.io/v1', 'ServiceCIDR', { cidrs: ['10.8.0.0/24'] }),
      ),
    ).toMatchObject([
      { severity: 'warning', rule: 'NoEffect', field: 'kind', message: expect.stringContaining('CSI drivers') },
      { severity: 'warning', rule: 'Unsupported', field: 'kind' },
    ]);
  });

  test('a field that a cluster drops is kept for lxpod', () => {
    const text = `${POD}      restartPolicy: Never\n`;
    expect(checkText(text)).toMatchObject([{ severity: 'warning', rule: 'FeatureGate', line: 9 }]);
    const { objects, diagnostics: findings } = checkInputs([{ file: 'pod.yaml', text }]);
    expect(findings).toEqual([]);
    expect(objects[0].object.spec.containers[0].restartPolicy).toBe('Never');
  });
});

describe('the report', () => {
  test('points at a wrong key or value', () => {
    expect(renderDiagnostics(checkText(POD.replace('image:', 'imge:').replace('name: web', 'name: ""')))).toBe(
      `test.yaml:4:9: error: metadata.name: Required value: name or generateName is required
   4 |   name: ""
     |         ^

test.yaml:7:7: error: spec.containers[0].image: Required value
   7 |     - name: web
     |       ^

test.yaml:8:7: error: spec.containers[0].imge: unknown field "imge"
   8 |       imge: nginx
     |       ^
  hint: Did you mean "image"?
`,
    );
  });

  test("points at a StatefulSet's volume, which the server numbers after the claims", () => {
    const [finding] = checkObjects(fixture('StatefulSet', { 'spec.template.spec.volumes.1': { name: 'Bad' } }));
    expect(finding).toMatchObject({
      field: 'spec.template.spec.volumes[2].name',
      excerpt: { text: expect.stringContaining('name: Bad') },
    });
  });

  test("users' text can't drive the terminal or forge a line", () => {
    const report = renderDiagnostics(checkText(`${POD}"\\e[2J\\nfake.yaml:1:1: error": 1\n`));
    expect(report).not.toContain('\x1b');
    expect(report).not.toMatch(/^fake/m);
  });

  test('shows only the part of a long line around the error', () => {
    const text = JSON.stringify(changed(pod, { 'metadata.annotations.a': 'x'.repeat(5000), 'spec.stray': 1 }));
    const [, line, caret] = renderDiagnostics(checkText(text)).split('\n');
    expect(line.length).toBeLessThan(140);
    expect(line.slice(caret.indexOf('^'))).toMatch(/^"stray"/);
  });
});
