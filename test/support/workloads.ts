// The real API and the real controllers, with a fake kubelet that only reports Pods as running.
import { vi } from 'vitest';
import { Manager } from '../../src/client/controller/manager.ts';
import { startControllers } from '../../src/controllers/controllers.ts';
import { NODES, PODS } from '../../src/kube/types/core.ts';
import { timestamp } from '../../src/kube/types/meta.ts';
import { startApi } from './api.ts';

export const NODE = 'machine';
/** The node can't pull an image of this name. */
export const BROKEN = 'broken:1';

/** Retries `check` until it stops throwing. */
export const soon = (check) => vi.waitFor(check, { timeout: 60_000, interval: 25 });

/** `start` starts the controllers under test; the other options are `startApi`'s. */
export async function startCluster({ start = (manager) => startControllers(manager, 'workloads'), ...options } = {}) {
  const api = await startApi(options);
  const newManager = () => new Manager(api.client, (error) => api.loggedErrors.push(error));
  await api.client.resource(NODES).create({ metadata: { name: NODE } });
  const node = newManager();
  const pods = await node.informer(PODS);
  const reconcile = async (key) => pods.getByKey(key) && runPod(node, pods.getByKey(key));
  node.controller({ subject: 'Pod', reconcile }).for(pods);
  let manager = newManager();
  await start(manager);
  return {
    ...api,
    /** Stops the controllers, runs `meanwhile`, and starts new ones that remember nothing. */
    async restartControllers(meanwhile) {
      await manager.close();
      await meanwhile?.();
      await start((manager = newManager()));
    },
    /** Ends a running Pod's container with this code. */
    finish({ metadata: { name, namespace } }, exitCode, finishedAt = timestamp()) {
      const containerStatuses = [containerStatus({ terminated: { exitCode, finishedAt } })];
      const status = { phase: exitCode === 0 ? 'Succeeded' : 'Failed', conditions: null, containerStatuses };
      return api.client.resource(PODS, namespace).patch(name, { status }, { subresource: 'status' });
    },
    async close() {
      await Promise.all([manager.close(), node.close()]);
      await api.close();
    },
  };
}

function containerStatus(state) {
  return { name: 'main', image: '', imageID: '', restartCount: 0, ready: Boolean(state.running), state };
}

async function runPod(manager, pod) {
  const { name, namespace, uid, deletionTimestamp, deletionGracePeriodSeconds } = pod.metadata;
  const pods = manager.client.resource(PODS, namespace);
  if (deletionGracePeriodSeconds) await pods.delete(name, { gracePeriodSeconds: 0, preconditions: { uid } });
  if (deletionTimestamp || pod.status.containerStatuses) return;
  if (pod.spec.nodeName) {
    await manager.write({
      verb: 'update',
      type: PODS,
      object: { ...pod, status: started(pod) },
      subresource: 'status',
    });
  } else {
    const body = { metadata: { name, uid }, target: { name: NODE } };
    await manager.client.json({ method: 'POST', path: pods.path(name, 'binding'), body });
  }
}

function started({ spec }) {
  if (spec.containers[0].image === BROKEN) {
    const waiting = { reason: 'ImagePullBackOff', message: 'manifest unknown' };
    return { phase: 'Pending', containerStatuses: [containerStatus({ waiting })] };
  }
  const conditions = [{ type: 'Ready', status: 'True', lastTransitionTime: timestamp() }];
  return { phase: 'Running', conditions, containerStatuses: [containerStatus({ running: {} })] };
}

export function template(name, spec, image = 'app:1') {
  return { metadata: { labels: { app: name } }, spec: { containers: [{ name: 'main', image }], ...spec } };
}

/** A Deployment, ReplicaSet, StatefulSet or DaemonSet. */
export function workload(kind, name, spec) {
  const selector = { matchLabels: { app: name } };
  return { apiVersion: 'apps/v1', kind, metadata: { name }, spec: { selector, template: template(name), ...spec } };
}

export function job(name, spec) {
  const pods = template(name, { restartPolicy: 'Never' });
  return { apiVersion: 'batch/v1', kind: 'Job', metadata: { name }, spec: { template: pods, ...spec } };
}

/** A merge patch. */
export const withImage = (image) => ({ spec: { template: { spec: { containers: [{ name: 'main', image }] } } } });
