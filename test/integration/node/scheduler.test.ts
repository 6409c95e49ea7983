// The scheduler and the taint eviction controller against the real API server. The kubelet is a fake that stops no Pod.
import { afterEach, describe, expect, test } from 'vitest';
import { badRequest } from '../../../src/apiserver/errors.ts';
import { Manager } from '../../../src/client/controller/manager.ts';
import { startTaintEvictionController } from '../../../src/controllers/tainteviction/controller.ts';
import { NODES, PERSISTENT_VOLUMES, PODS, PVCS } from '../../../src/kube/types/core.ts';
import { timestamp } from '../../../src/kube/types/meta.ts';
import { VolumeBindings } from '../../../src/node/scheduler/filters.ts';
import { startScheduler } from '../../../src/node/scheduler/scheduler.ts';
import { pod, startApi } from '../../support/api.ts';
import { createClasses, priorityClass } from '../../support/scheduling.ts';
import { soon } from '../../support/workloads.ts';

let api, manager;
afterEach(async () => {
  await manager.close();
  await api.close();
});

async function startControlPlane(...admission) {
  api = await startApi({ isBare: false, admission });
  manager = new Manager(api.client, (error) => api.loggedErrors.push(error));
  await createClasses(api.client, priorityClass('low', 1), priorityClass('high', 9));
}

/** Starts the scheduler for a node of four cores. */
async function schedule() {
  const [pods, pvcs, pvs] = await manager.informers(PODS, PVCS, PERSISTENT_VOLUMES);
  const admitted = new Set();
  const node = {
    name: 'box',
    hasPod: (uid) => admitted.has(uid),
    getNodeInfo() {
      const own = pods.list().filter(({ metadata }) => admitted.has(metadata.uid));
      const terminating = new Set(own.flatMap(({ metadata }) => (metadata.deletionTimestamp ? metadata.uid : [])));
      return { name: 'box', labels: {}, capacity: { cpu: 4000, pods: 99 }, pods: own, terminating };
    },
    admit: async ({ metadata }) => void admitted.add(metadata.uid),
    onChange: (listener) => pods.subscribe(({ after }) => after ?? listener()),
  };
  await startScheduler(manager, node, new VolumeBindings(pvcs, pvs));
}

const create = (name, cpu, priorityClassName) =>
  api.pods.create(
    pod(name, { priorityClassName, containers: [{ name: 'main', image: 'a', resources: { requests: { cpu } } }] }),
  );
const conditionOf = ({ status }, wanted) => status.conditions?.find(({ type }) => type === wanted);
const eventsOf = (name) =>
  api.stored('events').flatMap(({ involvedObject, message }) => (involvedObject.name === name ? message : []));

function stateOf(each) {
  if (each.metadata.deletionTimestamp) return conditionOf(each, 'DisruptionTarget')?.reason;
  if (each.spec.nodeName) return 'bound';
  return each.status.nominatedNodeName ? 'nominated' : conditionOf(each, 'PodScheduled')?.reason;
}
const states = () => Object.fromEntries(api.stored('pods').map((each) => [each.metadata.name, stateOf(each)]));
const expectStates = (expected) => soon(() => expect(states()).toEqual(expected));

describe('the scheduler', () => {
  test('gives the room to the higher priority first', async () => {
    await startControlPlane();
    await create('early', '3', 'low');
    await create('late', '3', 'high');
    await schedule();
    await expectStates({ early: 'Unschedulable', late: 'bound' });
  });

  test('preempts, and holds the room until the victim has gone', async () => {
    await startControlPlane();
    await schedule();
    await create('victim', '3');
    await expectStates({ victim: 'bound' });
    const { metadata } = await create('preemptor', '4', 'high');
    await expectStates({ victim: 'PreemptionByScheduler', preemptor: 'nominated' });
    await create('small', '1');
    await expectStates({ victim: 'PreemptionByScheduler', preemptor: 'nominated', small: 'Unschedulable' });
    expect((await api.pods.get('victim')).metadata.deletionGracePeriodSeconds).toBe(30);
    await soon(() => expect(eventsOf('victim')).toContain(`Preempted by pod ${metadata.uid} on node box`));
    await api.pods.delete('victim', { gracePeriodSeconds: 0 });
    await expectStates({ preemptor: 'bound', small: 'Unschedulable' });
    expect(api.loggedErrors).toEqual([]);
  });

  test('moves a nomination to a higher priority, and frees the room of a deleted preemptor', async () => {
    await startControlPlane();
    await schedule();
    await create('victim', '3');
    await expectStates({ victim: 'bound' });
    await create('first', '4', 'low');
    await expectStates({ victim: 'PreemptionByScheduler', first: 'nominated' });
    await create('second', '4', 'high');
    await create('small', '1');
    const waiting = { victim: 'PreemptionByScheduler', small: 'Unschedulable' };
    await expectStates({ ...waiting, first: 'Unschedulable', second: 'nominated' });
    await Promise.all([api.pods.delete('first'), api.pods.delete('second')]);
    await expectStates({ victim: 'PreemptionByScheduler', small: 'bound' });
  });

  test('goes on while a binding hangs, and gives its room away once it is denied', async () => {
    let deny;
    const denied = new Promise((_, reject) => (deny = () => reject(badRequest('not here'))));
    await startControlPlane({
      validate: ({ name, subresource }) => subresource === 'binding' && name === 'slow' && denied,
    });
    await create('slow', '3', 'high');
    await create('small', '1');
    await create('large', '3');
    await schedule();
    await expectStates({ slow: undefined, small: 'bound', large: 'Unschedulable' });
    await api.pods.delete('small', { gracePeriodSeconds: 0 });
    deny();
    await soon(() => expect(eventsOf('large')).toContain('Successfully assigned default/large to box'));
    await soon(() => expect(eventsOf('slow')).toContain('not here'));
  });
});

describe('a NoExecute taint', () => {
  const TAINT = { key: 'a', effect: 'NoExecute' };
  const setTaints = (...taints) => api.client.resource(NODES).patch('box', { spec: { taints } });
  const tolerating = (name, tolerationSeconds) =>
    api.pods.create(pod(name, { nodeName: 'box', tolerations: [{ ...TAINT, tolerationSeconds }] }));

  test('evicts at once, later or never, and its removal cancels that', async () => {
    await startControlPlane();
    await api.client.resource(NODES).create({ metadata: { name: 'box' } });
    await startTaintEvictionController(manager);
    await api.pods.create(pod('plain', { nodeName: 'box' }));
    await Promise.all([tolerating('brief', 1), tolerating('long', 9999), tolerating('always')]);
    await setTaints(TAINT);
    const evicted = 'DeletionByTaintManager';
    await expectStates({ plain: evicted, brief: evicted, long: 'bound', always: 'bound' });
    await setTaints();
    await soon(() =>
      expect(['plain', 'long', 'always'].map(eventsOf)).toEqual([
        ['Marking for deletion Pod default/plain'],
        ['Cancelling deletion of Pod default/long'],
        [],
      ]),
    );
  });

  test('keeps its time when it is applied again, so a new controller continues the wait', async () => {
    await startControlPlane();
    const [nodes, timeAdded] = [api.client.resource(NODES), timestamp(Date.now() - 3_600_000)];
    await nodes.create({ metadata: { name: 'box' }, spec: { taints: [{ ...TAINT, timeAdded }] } });
    expect((await setTaints(TAINT)).spec.taints).toEqual([{ ...TAINT, timeAdded }]);
    await Promise.all([tolerating('overdue', 1800), tolerating('newcomer', 1800)]);
    const conditions = [{ type: 'PodScheduled', status: 'True', lastTransitionTime: timeAdded }];
    await api.pods.patch('overdue', { status: { conditions } }, { subresource: 'status' });
    await startTaintEvictionController(manager);
    await expectStates({ overdue: 'DeletionByTaintManager', newcomer: 'bound' });
  });
});
