import { LxpodError } from '../../../base/errors.ts';
import { monotonicNow } from '../../../base/host/clock.ts';
import { hasReason } from '../../../client/status-error.ts';
import type { KubeObject } from '../../../kube/manifest/kinds.ts';
import type { ReplicaSet } from '../../../kube/types/workloads.ts';
import type { ResourceInfo } from '../objects/targets.ts';
import { waitForObjects } from '../objects/until.ts';
import { forEachWorkload, type Result, type WorkloadFlags } from './for-each.ts';

export interface ScaleOptions extends WorkloadFlags {
  readonly replicas: number;
  readonly currentReplicas?: number;
  readonly resourceVersion?: string;
  readonly timeout?: number;
}

const KINDS = ['Deployment', 'ReplicaSet', 'ReplicationController', 'StatefulSet'];

export function scale(args: readonly string[], options: ScaleOptions): Promise<void> {
  const run = (found: ResourceInfo): Promise<Result> => scaleOne(found, options);
  return forEachWorkload(args, options, { verb: 'scaled', kinds: KINDS, needsChoice: true, run });
}

async function scaleOne({ resource, name, object }: ResourceInfo, options: ScaleOptions): Promise<Result> {
  const { replicas, currentReplicas, resourceVersion, dryRun, timeout } = options;
  const { metadata, spec } = object as ReplicaSet;
  const expect = <T>(what: string, wanted: T | undefined, present: T): void => {
    if (wanted === undefined || wanted === present) return;
    throw new LxpodError('wrong-state', `Expected ${what} to be ${String(wanted)}, was ${String(present)}`);
  };
  expect('replicas', currentReplicas, spec.replicas);
  expect('resource version', resourceVersion, metadata?.resourceVersion);
  if (dryRun !== 'client') {
    // The version changes with the status too, but a Scale leaves out a size of 0, which so can't be tested.
    const needsVersion = resourceVersion !== undefined || currentReplicas === 0;
    const patch = [
      ...(currentReplicas ? [{ op: 'test', path: '/spec/replicas', value: currentReplicas }] : []),
      ...(needsVersion ? [{ op: 'replace', path: '/metadata/resourceVersion', value: metadata?.resourceVersion }] : []),
      { op: 'add', path: '/spec/replicas', value: replicas },
    ];
    try {
      await resource.patch(name, patch, { type: 'json', subresource: 'scale', dryRun: dryRun === 'server' });
    } catch (error) {
      if (!hasReason(error, 'Conflict')) throw error;
      return scaleOne({ resource, name, object: await resource.get(name) }, options);
    }
  }
  if (timeout && dryRun === 'none') {
    await waitForObjects({ resource, name, deadline: monotonicNow() + timeout }, ([scaled]) =>
      hasSize(scaled, replicas),
    );
  }
  const scaled: ReplicaSet = { ...object, spec: { ...spec, replicas } };
  return { object: scaled, outcome: 'scaled' };
}

function hasSize(object: KubeObject | undefined, replicas: number): boolean {
  if (!object) throw new LxpodError('not-found', 'object has been deleted');
  const { metadata, status } = object as ReplicaSet;
  return status?.observedGeneration === metadata?.generation && (status?.replicas ?? 0) === replicas;
}
