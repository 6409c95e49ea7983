import type { Command } from 'commander';
import { LxpodError } from '../../base/errors.ts';
import { monotonicNow } from '../../base/host/clock.ts';
import { hasReason } from '../../client/status-error.ts';
import type { ReplicaSet } from '../../kube/types/apps.ts';
import type { KubeObject } from '../../kube/types/meta.ts';
import {
  addApiCommand,
  addFilenameFlags,
  allOption,
  dryRunOption,
  outputOption,
  parseCountFlag,
  parseDurationFlag,
  selectorOption,
} from '../cli/flags.ts';
import type { ResultFlags } from '../cli/printers/printers.ts';
import type { BuilderFlags, ResourceInfo } from '../cli/resource/builder.ts';
import { waitForObjects } from '../cli/resource/wait.ts';
import { forEachWorkload, type OperationResult } from '../cli/resource/workloads.ts';

export function register(program: Command): void {
  const examples = ['deployment/web --replicas=3', 'statefulset db --current-replicas=2 --replicas=3 --timeout=1m'];
  addFilenameFlags(addApiCommand(program, 'scale', examples))
    .description('Set the size of a Deployment, ReplicaSet, ReplicationController or StatefulSet.')
    .argument('[objects...]', 'TYPE [NAME...], or TYPE/NAME...')
    .requiredOption('--replicas <count>', 'the new number of Pods', parseCountFlag)
    .option('--current-replicas <count>', 'scale only if this is the current number', parseCountFlag)
    .option('--resource-version <version>', 'scale only if the object is still at this version')
    .option('--timeout <duration>', 'wait up to this long for the new number of Pods', parseDurationFlag)
    .addOption(selectorOption())
    .addOption(allOption())
    .addOption(outputOption())
    .addOption(dryRunOption())
    .action((args: string[], flags: ScaleFlags) => forEachWorkload(args, flags, SCALE));
}

interface ScaleFlags extends BuilderFlags, ResultFlags {
  readonly replicas: number;
  readonly currentReplicas?: number;
  readonly resourceVersion?: string;
  readonly timeout?: number;
}

const KINDS = ['Deployment', 'ReplicaSet', 'ReplicationController', 'StatefulSet'];
const SCALE = { verb: 'scaled', kinds: KINDS, requiresName: true, run: scale };

async function scale(info: ResourceInfo, flags: ScaleFlags): Promise<OperationResult> {
  const { resource, name, object } = info;
  const { replicas, currentReplicas, resourceVersion, dryRun, timeout } = flags;
  const { metadata, spec } = object as ReplicaSet;
  const checkPrecondition = <T>(what: string, wanted: T | undefined, present: T): void => {
    if (wanted === undefined || wanted === present) return;
    throw new LxpodError('wrong-state', `Expected ${what} to be ${String(wanted)}, was ${String(present)}`);
  };
  checkPrecondition('replicas', currentReplicas, spec.replicas);
  checkPrecondition('resource version', resourceVersion, metadata?.resourceVersion);
  if (dryRun !== 'client') {
    // Testing the replicas is preferred, because the resourceVersion also changes with the status. But a Scale omits 0
    // replicas, so that count can't be tested.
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
      return scale({ ...info, object: await resource.get(name) }, flags);
    }
  }
  if (timeout && dryRun === 'none') {
    await waitForObjects({ ...info, deadline: monotonicNow() + timeout }, ([now]) => hasSize(now, replicas));
  }
  const scaled: ReplicaSet = { ...object, spec: { ...spec, replicas } };
  return { object: scaled, outcome: 'scaled' };
}

function hasSize(object: KubeObject | undefined, replicas: number): boolean {
  if (!object) throw new LxpodError('not-found', 'object has been deleted');
  const { metadata, status } = object as ReplicaSet;
  return status?.observedGeneration === metadata?.generation && (status?.replicas ?? 0) === replicas;
}
