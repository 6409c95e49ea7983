import { isDeepStrictEqual } from 'node:util';
import type { Command } from 'commander';
import { LxpodError } from '../../../base/errors.ts';
import { monotonicNow } from '../../../base/host/clock.ts';
import { applyJsonPatch } from '../../../kube/machinery/patch/json-patch.ts';
import { type Deployment, UNSHARED_ANNOTATIONS } from '../../../kube/types/apps.ts';
import type { KubeObject } from '../../../kube/types/meta.ts';
import {
  addApiCommand,
  addFilenameFlags,
  dryRunOption,
  outputOption,
  parseCountFlag,
  parseDurationFlag,
  selectorOption,
} from '../../cli/flags.ts';
import { printLine } from '../../cli/messages.ts';
import { qualifiedName, type ResultFlags } from '../../cli/printers/printers.ts';
import type { BuilderFlags, ResourceInfo } from '../../cli/resource/builder.ts';
import { listRevisions, type Revision } from '../../cli/resource/owned.ts';
import { forEachWorkload, type OperationResult, type WorkloadOperation } from '../../cli/resource/workloads.ts';
import { render, type Row } from '../describe/layout.ts';
import { describeTemplate } from '../describe/pod.ts';
import { watchRollout } from './status.ts';

interface RolloutFlags extends BuilderFlags, ResultFlags {
  readonly revision?: number;
  readonly toRevision?: number;
  readonly timeout?: number;
  readonly deadline: number;
}

const KINDS = ['Deployment', 'DaemonSet', 'StatefulSet'];
const CHANGE_CAUSE = 'kubernetes.io/change-cause';

export function register(program: Command): void {
  const rollout = addApiCommand(program, 'rollout', ['status deployment/web', 'undo deployment/web']);
  rollout.description('Manage the rollout of a Deployment, DaemonSet or StatefulSet.');
  const add = (name: string, examples: string[], operation: WorkloadOperation<RolloutFlags>): Command =>
    addFilenameFlags(addApiCommand(rollout, name, examples))
      .argument('[objects...]', 'TYPE [NAME...], or TYPE/NAME...')
      .addOption(selectorOption())
      .action((args: string[], _, command: Command) => {
        // `-n` may stand before the subcommand's name, so the parent's options count too.
        const flags = command.optsWithGlobals<RolloutFlags>();
        const deadline = flags.timeout ? monotonicNow() + flags.timeout : Infinity;
        return forEachWorkload(args, { ...flags, deadline }, operation);
      });

  add('status', ['deployment/web --timeout=2m'], { verb: 'rolled out', kinds: KINDS, run: watchRollout })
    .description('wait for a rollout to finish, and say what holds it up')
    .option('-w, --watch', 'wait until the rollout is done', true)
    .option('--no-watch', 'print its state and exit')
    .option('--revision <number>', 'fail if another revision is being rolled out', parseCountFlag)
    .option('--timeout <duration>', 'give up after this long (default: never)', parseDurationFlag);
  add('history', ['deployment/web', 'daemonset/agent --revision=3'], { verb: 'rolled out', kinds: KINDS, run: history })
    .description('list the revisions')
    .option('--revision <number>', "show this revision's template", parseCountFlag)
    .addOption(outputOption());
  add('undo', ['deployment/web', 'statefulset/db --to-revision=3'], { verb: 'rolled back', kinds: KINDS, run: undo })
    .description('go back to an earlier revision')
    .option('--to-revision <number>', 'the revision (default: the one before the latest)', parseCountFlag)
    .addOption(dryRunOption())
    .addOption(outputOption());
  add('restart', ['deployment/web', 'deployment -l tier=front'], { verb: 'restarted', kinds: KINDS, run: restart })
    .description('replace the Pods, as an update would')
    .addOption(outputOption());
  add('pause', ['deployment/web'], { verb: 'paused', kinds: ['Deployment'], run: (info) => setPaused(info, true) })
    .description("stop rolling out changes to a Deployment's template")
    .addOption(outputOption());
  add('resume', ['deployment/web'], { verb: 'resumed', kinds: ['Deployment'], run: (info) => setPaused(info, false) })
    .description('roll out the changes to a paused Deployment')
    .addOption(outputOption());
}

async function history({ client, object }: ResourceInfo, flags: RolloutFlags): Promise<OperationResult | void> {
  const revisions = await listRevisions(client, object);
  const chosen = flags.revision ? findRevision(revisions, flags.revision) : undefined;
  if (flags.output) return { object: chosen?.object ?? object, outcome: '' };
  printLine(`${qualifiedName(object)} ${chosen ? `with revision #${chosen.number}` : ''}`);
  printLine(render(chosen ? describeTemplate(chosen.template) : historyTable(revisions)));
}

function findRevision(revisions: readonly Revision[], number: number): Revision {
  const revision = revisions.find((each) => each.number === BigInt(number));
  if (revision) return revision;
  const hint = `It has: ${revisions.map((each) => each.number).join(', ') || 'none'}`;
  throw new LxpodError('not-found', `unable to find specified revision ${number} in history`, { hint });
}

function historyTable(revisions: readonly Revision[]): Row[] {
  if (revisions.length === 0) return [['No rollout history found.']];
  const causeOf = ({ object }: Revision): string => object.metadata?.annotations?.[CHANGE_CAUSE] ?? '<none>';
  return [['REVISION', 'CHANGE-CAUSE'], ...revisions.map((each) => [String(each.number), causeOf(each)])];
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
  const patch = { spec: { template: { metadata: { annotations } } } };
  return { object: await resource.patch(name, patch), outcome: 'restarted' };
}

async function undo({ client, resource, name, object }: ResourceInfo, flags: RolloutFlags): Promise<OperationResult> {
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
