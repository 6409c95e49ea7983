import { execFileSync } from 'node:child_process';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { AUTOSCALERS } from '../../../../src/kube/types/autoscaling.ts';
import { limitRange, startApi } from '../../../support/api.ts';
import { command } from '../../../support/command.ts';

let api;
beforeAll(async () => (api = await startApi()));
afterAll(() => api.close());

const described = async (line) => (await command(api, `describe ${line}`)).stdout.replace(/ +/g, ' ');

test('an autoscaler shows its metrics beside their targets, and why it does not scale', async () => {
  const autoscalers = api.client.resource(AUTOSCALERS, 'default');
  const scaleTargetRef = { apiVersion: 'apps/v1', kind: 'Deployment', name: 'web' };
  await autoscalers.create({ metadata: { name: 'web' }, spec: { scaleTargetRef, maxReplicas: 3 } });
  const status = {
    currentReplicas: 3,
    desiredReplicas: 3,
    currentMetrics: [{ type: 'Resource', resource: { name: 'cpu', current: { averageUtilization: 95 } } }],
    conditions: [{ type: 'ScalingLimited', status: 'True', reason: 'TooManyReplicas', message: 'at the maximum' }],
  };
  await autoscalers.patch('web', { status }, { subresource: 'status' });
  const text = await described('hpa web');
  for (const line of [
    'Reference: Deployment/web',
    'cpu: 95%/80%',
    '3 current / 3 desired',
    'TooManyReplicas at the maximum',
  ])
    expect(text).toContain(line);
});

test('a certificate signing request shows whose certificate it would be', async () => {
  const flags = `req -new -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout ${api.root}/key -subj /CN=ann/O=staff`;
  const request = execFileSync('openssl', [...flags.split(' '), '-addext', 'subjectAltName=DNS:a.example'], {
    stdio: 'pipe',
  });
  const spec = { request: request.toString('base64'), signerName: 'a.example/b', usages: ['client auth'] };
  const path = '/apis/certificates.k8s.io/v1/certificatesigningrequests';
  await api.client.json({ method: 'POST', path, body: { metadata: { name: 'ann' }, spec } });
  expect(await described('csr ann')).toMatch(
    /Signer: a.example\/b\n.*Subject:\n O: staff\n CN: ann\nSubject Alternative Names:\n DNS: a.example\nIssued: false/s,
  );
});

test('a LimitRange has a row for each type and resource', async () => {
  const limits = [
    { type: 'Container', min: { cpu: '100m' }, default: { memory: '1Gi' } },
    { type: 'Pod', max: { cpu: '2' } },
  ];
  await command(api, 'apply -f -', { input: limitRange('limits', ...limits) });
  expect(await described('limits limits')).toContain(
    'Container cpu 100m - 100m - -\nContainer memory - - 1Gi 1Gi -\nPod cpu - 2 - - -\n',
  );
});
