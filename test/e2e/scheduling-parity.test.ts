// The same classes and Pods go to the local API and to a real kube-apiserver, with their admission plugins on.
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { PATCH_TYPES } from '../../src/kube/types/meta.ts';
import { pod, send, startApi } from '../support/api.ts';
import { has } from '../support/prerequisites.ts';
import { randomFor } from '../support/random.ts';
import { CLASSES, priorityClass, runtimeClass } from '../support/scheduling.ts';
import { eventually } from './support/host.ts';
import { startKubeApiserver } from './support/kube-apiserver.ts';

const PODS = '/api/v1/namespaces/default/pods';
const FIELDS = ['priority', 'priorityClassName', 'preemptionPolicy', 'tolerations', 'nodeSelector', 'overhead'];

const create = (body) => ({ method: 'POST', path: CLASSES[body.kind] ?? PODS, body });
const tryPod = (spec) => ({ method: 'POST', path: `${PODS}?dryRun=All`, body: pod('a', spec) });
const patch = (path, body) => ({ method: 'PATCH', path, body, type: PATCH_TYPES.merge });

/** lxpod words its validation errors itself, so only their fields and types are compared. */
function outcome({ code, body }) {
  if (code === 422)
    return { code, causes: new Set(body.details.causes.map(({ field, reason }) => `${field} ${reason}`)) };
  if (code >= 400) return { code, message: body.message };
  return { code, value: body.value, spec: FIELDS.map((field) => [field, body.spec?.[field]]) };
}

describe.runIf(has('Kubernetes'))('classes', () => {
  let api, kube;
  beforeAll(async () => {
    [api, kube] = await Promise.all([startApi({ isBare: false }), startKubeApiserver({ scheduling: true })]);
  });
  afterAll(() => Promise.all([api?.close(), kube?.close()]));

  /** kube-apiserver's plugins read caches, so a request that changes nothing is repeated until those are current. */
  async function compare(...requests) {
    for (const request of requests) {
      const ours = outcome(await send(api.client.transport, request));
      const check = async () =>
        expect(ours, JSON.stringify(request)).toEqual(outcome(await send(kube.client.transport, request)));
      await (request.method === 'GET' || request.path.endsWith('dryRun=All') ? eventually(check) : check());
    }
  }

  test('PriorityClasses are validated, and resolved for Pods', async () => {
    const path = (name) => `${CLASSES.PriorityClass}/${name}`;
    await compare(
      ...['system-node-critical', 'system-cluster-critical'].map((name) => ({ method: 'GET', path: path(name) })),
      { method: 'DELETE', path: path('system-node-critical') },
      create(priorityClass('system-mine', 1)),
      create(priorityClass('system-node-critical', 1)),
      create(priorityClass('huge', 1_000_000_001)),
      create(priorityClass('odd', 1, { preemptionPolicy: 'Always' })),
      create(priorityClass('zero')),
      create(priorityClass('meek', -5, { preemptionPolicy: 'Never' })),
      patch(path('meek'), { value: 6, preemptionPolicy: 'PreemptLowerPriority' }),
      ...['meek', 'zero', 'missing', 'system-node-critical', undefined].flatMap((priorityClassName) =>
        [{}, { priority: -5 }, { priority: 0 }, { preemptionPolicy: 'Never' }].map((more) =>
          tryPod({ priorityClassName, ...more }),
        ),
      ),
      create(pod('kept', { priorityClassName: 'meek' })),
      patch(`${PODS}/kept`, { spec: { priority: null, preemptionPolicy: null, tolerations: null } }),
      patch(`${PODS}/kept`, { spec: { priority: 1 } }),
      create(priorityClass('usual', 7, { globalDefault: true })),
      tryPod({}),
      create(priorityClass('second', 8, { globalDefault: true })),
      patch(path('meek'), { globalDefault: true }),
      patch(path('usual'), { description: 'still the default' }),
    );
  });

  test('RuntimeClasses are validated, and applied to Pods', async () => {
    const overhead = { podFixed: { cpu: '100m', memory: '1Mi' } };
    const twice = [{ key: 'a' }, { key: 'a' }];
    await compare(
      create(runtimeClass('odd', { handler: 'a.b' })),
      create(runtimeClass('odd', { handler: undefined })),
      create(runtimeClass('odd', { overhead: { podFixed: { cpu: '-1', gpu: '1' } } })),
      create(
        runtimeClass('odd', { scheduling: { nodeSelector: { '-': '-' }, tolerations: [...twice, { value: 'a' }] } }),
      ),
      create(runtimeClass('plain')),
      create(runtimeClass('boxed', { overhead, scheduling: { nodeSelector: { box: 'yes' } } })),
      patch(`${CLASSES.RuntimeClass}/plain`, { handler: 'other' }),
      patch(`${CLASSES.RuntimeClass}/plain`, { overhead: { podFixed: { cpu: '-1' } } }),
      ...['plain', 'boxed', 'missing', undefined].flatMap((runtimeClassName) =>
        [
          {},
          { overhead: { cpu: '0.1', memory: '1048576' } },
          { overhead: { cpu: '100m' } },
          { nodeSelector: { disk: 'ssd' } },
          { nodeSelector: { box: 'no' } },
        ].map((more) => tryPod({ runtimeClassName, ...more })),
      ),
    );
  });

  test('random tolerations are completed and merged', async () => {
    const { below, pick } = randomFor(1, 'tolerations');
    const toleration = () => {
      const key = pick(['a', 'a', 'b', 'node.kubernetes.io/not-ready', undefined]);
      const operator = key ? pick(['Exists', 'Equal', undefined]) : 'Exists';
      const effect = pick(['NoExecute', 'NoExecute', 'NoSchedule', undefined]);
      const tolerationSeconds = effect === 'NoExecute' ? pick([5, 500, undefined]) : undefined;
      return { key, operator, value: operator === 'Exists' ? undefined : pick(['x', 'y']), effect, tolerationSeconds };
    };
    const some = () => Array.from({ length: below(4) }, toleration);
    for (let round = 0; round < 50; round++) {
      const runtimeClassName = `random-${round}`;
      await compare(
        create(runtimeClass(runtimeClassName, { scheduling: { tolerations: some() } })),
        tryPod({ runtimeClassName, tolerations: some() }),
      );
    }
  });
});
