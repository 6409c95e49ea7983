// The kubelet's Node controller against the real API server.
import { expect, onTestFinished, test, vi } from 'vitest';
import { Manager } from '../../../src/client/controller/manager.ts';
import { NODES } from '../../../src/kube/types/core.ts';
import { inspectNode } from '../../../src/node/kubelet/host/local-node.ts';
import { startNodeStatus } from '../../../src/node/kubelet/node-status.ts';
import { startApi } from '../../support/api.ts';

test('a cordon reaches the scheduler without waiting for the engine to answer', async () => {
  const api = await startApi();
  const manager = new Manager(api.client, (error) => api.faults.push(error));
  const node = inspectNode(api.root);
  await api.client.resource(NODES).create({ metadata: { name: node.name }, spec: { unschedulable: true } });
  let answer;
  const status = new Promise((resolve) => (answer = resolve));
  const host = { node, paths: { state: api.root }, runtime: { status: () => status } };
  const onSync = vi.fn();
  const started = startNodeStatus(manager, host, {
    thresholds: [],
    getPressure: () => new Map(),
    kubeletPort: () => 0,
    onSync,
  });
  onTestFinished(async () => {
    answer({});
    await started;
    await manager.close();
    await api.close();
  });
  await vi.waitUntil(() => onSync.mock.calls.length > 0, { timeout: 5000 });
  expect(onSync.mock.calls).toMatchObject([[{ unschedulable: true }]]);
});
