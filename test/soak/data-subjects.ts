// The workloads of the data test: each way in which a Pod can have data that outlives it.
import { IDLE, shell } from '../e2e/support/pods.ts';
import { SMALL_SYSTEM } from '../e2e/support/small-system.ts';

/** The data file. It is in a PVC if one is mounted there, and otherwise in the root. */
export const FILE = '/data/file';
export const OTHER_SYSTEM = 'local/other';
export const CLAIM_SPEC = { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '64Mi' } } };

/** `data` is `claim` for a claim at /data, `root` for one at `/`, and `kept` for `lxpod.io/keep-root`. */
export const SUBJECTS = [
  { namespace: 'one', kind: 'Pod', name: 'pod-claim', data: 'claim' },
  { namespace: 'one', kind: 'Pod', name: 'pod-kept', data: 'kept' },
  { namespace: 'one', kind: 'StatefulSet', name: 'set-root', data: 'root' },
  { namespace: 'one', kind: 'StatefulSet', name: 'set-owned', data: 'claim', ownsClaims: true },
  { namespace: 'two', kind: 'Pod', name: 'pod-root', data: 'root' },
  { namespace: 'two', kind: 'Deployment', name: 'deployment', data: 'root' },
  { namespace: 'two', kind: 'StatefulSet', name: 'set-claim', data: 'claim' },
  { namespace: 'two', kind: 'StatefulSet', name: 'set-kept', data: 'kept' },
];

export const object = (apiVersion, kind, name, spec) => ({ apiVersion, kind, metadata: { name }, spec });

/** Lists where the subject may have data: each PVC, and the name of its Pod for `lxpod exec`. */
export function dataLocations({ kind, name, data }) {
  const pods = kind === 'StatefulSet' ? [`${name}-0`, `${name}-1`] : [name];
  return pods.map((pod) => ({
    claim: data === 'kept' ? `${pod}.main.root` : `data-${pod}`,
    target: kind === 'Deployment' ? `deployment/${name}` : `pod/${pod}`,
  }));
}

export function objectsOf({ namespace, kind, name, data, ownsClaims }, { version = 0, replicas = 2, image } = {}) {
  const container = shell(`trap exit TERM; ${IDLE}`, {
    ...(data !== 'claim' && { image: image ?? SMALL_SYSTEM }),
    ...(data !== 'kept' && { volumeMounts: [{ name: 'data', mountPath: data === 'root' ? '/' : '/data' }] }),
    env: [{ name: 'VERSION', value: String(version) }],
  });
  const hasClaim = data !== 'kept' && kind !== 'StatefulSet';
  const metadata = { labels: { app: name }, annotations: data === 'kept' ? { 'lxpod.io/keep-root': 'true' } : {} };
  const spec = {
    terminationGracePeriodSeconds: 1,
    containers: [container],
    volumes: hasClaim ? [{ name: 'data', persistentVolumeClaim: { claimName: `data-${name}` } }] : [],
  };
  const common = { selector: { matchLabels: metadata.labels }, template: { metadata, spec } };
  const main = {
    Pod: { ...object('v1', kind, name, spec), metadata: { name, ...metadata } },
    Deployment: object('apps/v1', kind, name, {
      ...common,
      replicas: Math.min(replicas, 1),
      strategy: { type: 'Recreate' },
    }),
    StatefulSet: object('apps/v1', kind, name, {
      ...common,
      replicas,
      podManagementPolicy: 'Parallel',
      persistentVolumeClaimRetentionPolicy: { whenDeleted: ownsClaims ? 'Delete' : 'Retain' },
      volumeClaimTemplates: data === 'kept' ? [] : [{ metadata: { name: 'data' }, spec: CLAIM_SPEC }],
    }),
  }[kind];
  const claims = hasClaim ? [object('v1', 'PersistentVolumeClaim', `data-${name}`, CLAIM_SPEC)] : [];
  return [object('v1', 'Namespace', namespace), ...claims, main];
}
