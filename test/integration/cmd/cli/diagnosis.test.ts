import { expect, test } from 'vitest';
import { diagnosePod } from '../../../../src/cmd/cli/diagnosis/pod.ts';
import { pod } from '../../../support/api.ts';

const containers = [{ name: 'main', image: 'shop:1', resources: { limits: { memory: '64Mi' } } }];
const placed = (status, spec, metadata) => ({
  ...pod('web', { nodeName: 'host', containers, ...spec }, { namespace: 'default', ...metadata }),
  status,
});
const main = (phase, container, spec) =>
  placed({ phase, containerStatuses: [{ name: 'main', restartCount: 4, ...container }] }, spec);
const waiting = (reason, message) => ({ state: { waiting: { reason, message } } });
const warning = (message) => ({ type: 'Warning', message, involvedObject: { fieldPath: 'spec.containers{main}' } });
const unplaced = (message) => ({ ...pod('web'), status: { conditions: [{ type: 'PodScheduled', message }] } });

test.for([
  [
    'too large',
    { pod: unplaced('0/1 nodes are available: 1 Insufficient memory.') },
    /can't take it: .*Insufficient memory\.\nLower its requests/,
  ],
  ['for another label', { pod: unplaced("1 node(s) didn't match Pod's node affinity/selector") }, 'lxpod label node'],
  ['under pressure', { pod: unplaced('untolerated taint {node.kubernetes.io/disk-pressure: }') }, '--eviction-hard'],
  [
    'evicted',
    { pod: { ...pod('web'), status: { phase: 'Failed', message: 'The node was low on resource: memory. ' } } },
    /It was evicted: The node was low on resource: memory\.\n`lxpod doctor`/,
  ],
  ['gated', { pod: pod('web', { schedulingGates: [{ name: 'quota' }] }) }, 'scheduling gates are removed: quota.'],
  [
    'without an engine',
    { pod: pod('web'), outage: 'neither LXD nor Incus runs' },
    "can't run Pods: neither LXD nor Incus runs.",
  ],
  [
    'without its image',
    {
      pod: main('Pending', waiting('ImagePullBackOff', 'Back-off')),
      events: [warning('Failed to pull image "shop:1": denied'), warning('Error')],
    },
    `can't get its image shop:1: denied.`,
  ],
  [
    'without its Secret',
    { pod: main('Pending', waiting('CreateContainerConfigError', 'secret "db" not found')) },
    `Container "main" can't start: secret "db" not found.`,
  ],
  [
    'without its volume',
    { pod: main('Pending', waiting('ContainerCreating')), events: [warning('configmap "site" not found')] },
    `can't be set up: configmap "site" not found.`,
  ],
  [
    'out of memory',
    { pod: main('Running', { ...waiting('CrashLoopBackOff'), lastState: { terminated: { reason: 'OOMKilled' } } }) },
    /\(4 so far\).*more memory than its limit of 64Mi.*lxpod logs web -c main/s,
  ],
  [
    'done, yet restarted',
    { pod: main('Running', { state: { terminated: { exitCode: 0 } } }, { restartPolicy: 'Always' }) },
    'needs restartPolicy Never or OnFailure',
  ],
  [
    'failed',
    { pod: main('Failed', { state: { terminated: { exitCode: 127 } } }) },
    'code 127, which usually means that its command was not found',
  ],
  [
    'past its deadline',
    { pod: placed({ phase: 'Failed', message: 'Pod was active too long' }) },
    'It has failed: Pod was active too long.',
  ],
  [
    'behind an init container',
    {
      pod: placed(
        { phase: 'Pending', initContainerStatuses: [{ name: 'db', state: { running: {} } }] },
        { initContainers: [{ name: 'db' }] },
      ),
    },
    'Init container "db" is still running',
  ],
  [
    'held by a finalizer',
    { pod: placed({}, {}, { deletionTimestamp: 'now', finalizers: ['a.example/x'] }) },
    'finalizers are removed: a.example/x.',
  ],
  [
    'failing its probe',
    {
      pod: main('Running', { state: { running: {} }, started: true }),
      events: [warning('Readiness probe failed: 503')],
    },
    'has not passed its readiness probe. Readiness probe failed: 503.',
  ],
  [
    'behind a readiness gate',
    { pod: placed({ phase: 'Running' }, { readinessGates: [{ conditionType: 'a.example/lb' }] }) },
    'gate a.example/lb has not been set',
  ],
])('explains a Pod that is %s', ([, evidence, explanation]) => {
  expect(diagnosePod({ events: [], ...evidence }).lines.join('\n')).toMatch(explanation);
});

test('reports nothing for a Pod that is ready, whatever happened before', () => {
  expect(
    diagnosePod({ pod: main('Running', { state: { running: {} }, ready: true }), events: [warning('earlier')] }),
  ).toBeUndefined();
});
