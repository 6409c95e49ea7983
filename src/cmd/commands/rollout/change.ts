// `rollout undo`, `restart`, `pause` and `resume`: each is one patch of the workload.
import { isDeepStrictEqual } from 'node:util';
import { LxpodError } from '../../../base/errors.ts';
import type { Client } from '../../../client/client.ts';
import { applyJsonPatch } from '../../../kube/machinery/patch/json-patch.ts';
import { type Deployment, UNSHARED_ANNOTATIONS } from '../../../kube/types/apps.ts';
import type { KubeObject } from '../../../kube/types/meta.ts';
import { qualifiedName } from '../../cli/printers/printers.ts';
import type { ResourceInfo } from '../../cli/resource/builder.ts';
import { listRevisions } from '../../cli/resource/owned.ts';
import {
  forEachWorkload,
  type OperationResult,
  ROLLOUT_KINDS,
  type WorkloadFlags,
  type WorkloadOperation,
} from '../../cli/resource/workloads.ts';
import { findRevision } from './history.ts';

interface UndoFlags extends WorkloadFlags {
  readonly toRevision?: number;
}

export function rolloutUndo(args: readonly string[], flags: UndoFlags): Promise<void> {
  const run: WorkloadOperation['run'] = (info, { client }) => undo(client, info, flags);
  return forEachWorkload(args, flags, { verb: 'rolled back', kinds: ROLLOUT_KINDS, run });
}

export function rolloutRestart(args: readonly string[], flags: WorkloadFlags): Promise<void> {
  return forEachWorkload(args, flags, { verb: 'restarted', kinds: ROLLOUT_KINDS, run: restart });
}

export function rolloutPause(args: readonly string[], flags: WorkloadFlags): Promise<void> {
  return forEachWorkload(args, flags, { verb: 'paused', kinds: ['Deployment'], run: (info) => setPaused(info, true) });
}

export function rolloutResume(args: readonly string[], flags: WorkloadFlags): Promise<void> {
  return forEachWorkload(args, flags, {
    verb: 'resumed',
    kinds: ['Deployment'],
    run: (info) => setPaused(info, false),
  });
}

async function setPaused({ resource, name, object }: ResourceInfo, paused: boolean): Promise<OperationResult> {
  if (paused === Boolean((object as Deployment).spec.paused)) {
    throw new LxpodError('wrong-state', `${qualifiedName(object)} is ${paused ? 'already' : 'not'} paused`);
  }
  return { object: await resource.patch(name, { spec: { paused } }), outcome: paused ? 'paused' : 'resumed' };
}

async function restart({ resource, name, object }: ResourceInfo): Promise<OperationResult> {
  assertNotPaused(object, 'restart');
  const annotations = { 'kubectl.kubernetes.io/restartedAt': new Date().toISOString() };
  return {
    object: await resource.patch(name, { spec: { template: { metadata: { annotations } } } }),
    outcome: 'restarted',
  };
}

async function undo(
  client: Client,
  { resource, name, object }: ResourceInfo,
  flags: UndoFlags,
): Promise<OperationResult> {
  assertNotPaused(object, 'roll back');
  const revisions = await listRevisions(client, object);
  const revision = flags.toRevision ? findRevision(revisions, flags.toRevision) : revisions.at(-2);
  if (!revision) throw new LxpodError('not-found', `no rollout history found for ${qualifiedName(object)}`);
  if (isDeepStrictEqual(revision.template, (object as Deployment).spec.template)) {
    return { object, outcome: `skipped rollback (current template already matches revision ${revision.number})` };
  }
  const patch: object[] = [{ op: 'replace', path: '/spec/template', value: revision.template }];
  // Most of a Deployment's annotations, such as the change cause, belong to the revision and are rolled back with it.
  if (object.kind === 'Deployment') {
    const from = ({ metadata }: KubeObject, areShared: boolean): [string, string][] =>
      Object.entries(metadata?.annotations ?? {}).filter(([key]) => UNSHARED_ANNOTATIONS.includes(key) !== areShared);
    const value = Object.fromEntries([...from(object, false), ...from(revision.object, true)]);
    patch.push({ op: 'add', path: '/metadata/annotations', value });
  }
  const patched =
    flags.dryRun === 'client'
      ? (applyJsonPatch(object, patch) as KubeObject)
      : await resource.patch(name, patch, { type: 'json', dryRun: flags.dryRun === 'server' });
  return { object: patched, outcome: 'rolled back' };
}

function assertNotPaused(object: KubeObject, verb: string): void {
  if (!(object as Deployment).spec.paused) return;
  const hint = `Run \`lxpod rollout resume ${qualifiedName(object)}\` first.`;
  throw new LxpodError('wrong-state', `cannot ${verb} a paused deployment`, { hint });
}
