// The kubelet's Node controller against the real API server.
import { expect, onTestFinished, test, vi } from 'vitest';
import { Manager } from '../../../src/client/controller/manager.ts';
import { NODES } from '../../../src/kube/types/core.ts';
import { inspectNode, readNodeSettings } from '../../../src/node/kubelet/host/local-node.ts';
import { startNodeStatus } from '../../../src/node/kubelet/node-status.ts';
import { startApi } from '../../support/api.ts';
import { soon } from '../../support/workloads.ts';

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

test('conditions and a cordon become taints, which leave those of the user alone and stay out of node.json', async () => {
  const api = await startApi();
  const manager = new Manager(api.client, (error) => api.loggedErrors.push(error));
  onTestFinished(() => manager.close().then(() => api.close()));
  const [node, nodes, paths] = [inspectNode(api.root), api.client.resource(NODES), { state: api.root }];
  const own = { key: 'own', effect: 'NoSchedule' };
  await nodes.create({ metadata: { name: node.name }, spec: { unschedulable: true, taints: [own] } });
  const pressure = new Map([['DiskPressure', 'it is full']]);
  let status = { engineError: 'no engine' };
  const controller = await startNodeStatus(
    manager,
    { node: { ...node, capacity: { memory: 1024 } }, paths, runtime: { status: async () => status } },
    {
      thresholds: [{ signal: 'memory.available', value: '25%' }],
      getPressure: () => pressure,
      kubeletPort: () => 1,
      onSync() {},
    },
  );
  const summary = async () => {
    const {
      spec,
      status: { conditions, allocatable },
    } = await nodes.get(node.name);
    const met = conditions.filter((condition) => condition.status === 'True').map(({ message }) => message);
    return [spec.taints.map(({ key }) => key.replace('node.kubernetes.io/', '')), met, allocatable];
  };
  expect(await summary()).toEqual([
    ['own', 'unschedulable', 'disk-pressure', 'not-ready'],
    ['kubelet has disk pressure: it is full'],
    { memory: '768' },
  ]);
  expect(await readNodeSettings(paths)).toMatchObject({ taints: [own], evictionHard: 'memory.available<25%' });

  status = {};
  pressure.clear();
  controller.refresh();
  await nodes.patch(node.name, { spec: { unschedulable: null } });
  await soon(async () => expect(await summary()).toEqual([['own'], ['lxpod is ready'], { memory: '768' }]));
  await soon(() =>
    expect(
      api
        .stored('events')
        .map(({ reason }) => reason)
        .sort(),
    ).toEqual(['NodeHasNoDiskPressure', 'NodeReady']),
  );
});
