import { type Command, Option } from 'commander';
import { ignoring, LxpodError } from '../../base/errors.ts';
import { monotonicNow } from '../../base/host/clock.ts';
import { pathsFromEnv } from '../../base/host/paths.ts';
import { areDeletionsHeld } from '../../base/state/deletion-hold.ts';
import { Field } from '../../kube/machinery/field.ts';
import { getPodTemplate } from '../../kube/machinery/pod.ts';
import type { DeleteOptions } from '../../kube/types/meta.ts';
import { isNetworkPolicy } from '../../kube/types/networking.ts';
import {
  addApiCommand,
  addSelectorFlags,
  allOption,
  DRY_RUN_SUFFIX,
  dryRunOption,
  type DryRunStrategy,
  parseDurationFlag,
  parseIntegerFlag,
} from '../cli/flags.ts';
import { printLine, printNotice, printWarning, reportError, reportStatusError } from '../cli/messages.ts';
import { qualifiedKind, qualifiedName } from '../cli/printers/printers.ts';
import { type BuilderFlags, type ResourceInfo, withSelection } from '../cli/resource/builder.ts';
import { waitForDeletion } from '../cli/resource/wait.ts';

export function register(program: Command): void {
  const cascade = new Option('--cascade [how]', 'how to treat the objects that it owns');
  addSelectorFlags(addApiCommand(program, 'delete', ['pod web', '-f web.yaml', 'pods -l app=web --now']))
    .description('Delete objects, and wait until they are gone.')
    .argument('[objects...]', 'TYPE[,TYPE...] [NAME...], or TYPE/NAME...')
    .addOption(allOption())
    .option('--grace-period <seconds>', 'how long a Pod may take to stop (default: its own period)', parseIntegerFlag)
    .option('--now', 'the same as --grace-period=1')
    .option('--force', 'remove the object at once, before its containers have stopped')
    .addOption(cascade.choices(['background', 'foreground', 'orphan', 'true', 'false']).preset('background'))
    .option('--wait', 'wait until the objects are gone', true)
    .option('--no-wait', 'return without waiting')
    .option('--timeout <duration>', 'give up waiting after this long, such as 30s', parseDurationFlag)
    .option('--ignore-not-found', 'succeed even if an object does not exist')
    .addOption(new Option('-o, --output <format>', 'print only the names').choices(['name']))
    .addOption(dryRunOption())
    .action(deleteObjects);
}

interface DeleteFlags extends BuilderFlags {
  readonly gracePeriod?: number;
  readonly now?: boolean;
  readonly force?: boolean;
  readonly cascade?: keyof typeof PROPAGATION_POLICIES;
  readonly wait: boolean;
  readonly timeout?: number;
  readonly output?: 'name';
  readonly dryRun: DryRunStrategy;
}

const PROPAGATION_POLICIES = {
  background: 'Background',
  foreground: 'Foreground',
  orphan: 'Orphan',
  true: 'Background',
  false: 'Orphan',
} as const;

async function deleteObjects(args: readonly string[], flags: DeleteFlags): Promise<void> {
  const options: DeleteOptions = {
    gracePeriodSeconds: gracePeriod(flags),
    dryRun: flags.dryRun === 'server' ? ['All'] : undefined,
  };
  const cascade = PROPAGATION_POLICIES[flags.cascade ?? 'background'];
  await withSelection(args, flags, async (selection) => {
    const found = await selection.requireNameOrSelector().fetch();
    if (found.length === 0 && selection.targets.some(({ name }) => name === undefined)) printLine('No resources found');
    if (flags.force && found.some(({ object }) => object.kind === 'Pod')) {
      printWarning("Immediate deletion does not wait for the Pod's containers to stop.");
    }
    const policies = found.filter(({ object }) => isNetworkPolicy(object));
    const namespaces = new Set(policies.map(podNamespaceOf));
    const guarded = new Set(found.filter((info) => holdsPods(info) && namespaces.has(podNamespaceOf(info))));

    const deleted = new Set<ResourceInfo>();
    const deleteOne = async (info: ResourceInfo): Promise<void> => {
      // In the foreground, a workload is gone only once its Pods are.
      const propagationPolicy = guarded.has(info) && cascade === 'Background' ? 'Foreground' : cascade;
      const preconditions = { uid: info.object.metadata?.uid };
      // The object may have been deleted since it was listed, together with its owner or its namespace.
      if (flags.dryRun !== 'client')
        await info.resource
          .delete(info.name, { ...options, propagationPolicy, preconditions })
          .catch(ignoring('not-found'));
      printLine(flags.output ? qualifiedName(info.object) : deletedMessage(info, flags));
      deleted.add(info);
    };
    const deadline = flags.timeout && flags.timeout > 0 ? monotonicNow() + flags.timeout : Infinity;
    const isReal = flags.dryRun === 'none';
    const wait = ({ resource, object }: ResourceInfo): Promise<boolean | void> =>
      waitForDeletion(resource, object, deadline).then(() => true, reportError);

    for (const info of found) if (!isNetworkPolicy(info.object)) await deleteOne(info).catch(reportStatusError);
    if (isReal && (flags.wait || guarded.size > 0)) await reportHeldDeletions([...deleted]);

    // A NetworkPolicy goes last, so that the Pods that go with it are guarded until they have stopped.
    const remaining = new Map<string | undefined, ResourceInfo>();
    for (const info of isReal ? guarded : []) {
      if (!deleted.delete(info) || !(await wait(info))) remaining.set(podNamespaceOf(info), info);
    }
    for (const policy of policies) {
      const holder = remaining.get(podNamespaceOf(policy));
      if (holder)
        printWarning(`${qualifiedName(policy.object)} stays, as ${qualifiedName(holder.object)} has not gone`);
      else await deleteOne(policy).catch(reportStatusError);
    }
    if (isReal && flags.wait) for (const info of deleted) await wait(info);
  });
}

/** Whether Pods may go with the object: a Namespace, a Pod, a workload, or a custom resource that an operator acts on. */
function holdsPods({ object }: ResourceInfo): boolean {
  const isCustom = /\..*(?<!\.k8s\.io)\//.test(object.apiVersion ?? '');
  return object.kind === 'Namespace' || isCustom || getPodTemplate(new Field(object)) !== undefined;
}

function podNamespaceOf({ name, object }: ResourceInfo): string | undefined {
  return object.kind === 'Namespace' ? name : object.metadata?.namespace;
}

/** A backup, a restore or a snapshot delays the deletion of its namespace and its PVCs, so this explains the wait. */
async function reportHeldDeletions(deleted: readonly ResourceInfo[]): Promise<void> {
  const namespaces = deleted.map(({ name, object: { kind, metadata } }) =>
    kind === 'Namespace' ? name : kind === 'PersistentVolumeClaim' && metadata?.namespace,
  );
  for (const namespace of new Set(namespaces)) {
    if (namespace && (await areDeletionsHeld(pathsFromEnv(), namespace)))
      printNotice(`Waiting for a backup, restore or snapshot in the namespace ${namespace} to end.`);
  }
}

/** A period of 0 tells the API not to wait for the containers. Only `--force` may do that, so otherwise it is 1. */
function gracePeriod({ gracePeriod: seconds = -1, now, force }: DeleteFlags): number | undefined {
  if (now && seconds >= 0) throw new LxpodError('usage', '--now and --grace-period cannot be specified together');
  if (force && seconds > 0)
    throw new LxpodError('usage', '--force and a --grace-period above 0 cannot be specified together');
  if (force) return 0;
  if (now || seconds === 0) return 1;
  return seconds > 0 ? seconds : undefined;
}

function deletedMessage({ resource, name, object }: ResourceInfo, { force, dryRun }: DeleteFlags): string {
  const place = resource.type.namespaced ? ` from ${object.metadata?.namespace} namespace` : '';
  return `${qualifiedKind(resource.type)} "${name}" ${force ? 'force deleted' : 'deleted'}${place}${DRY_RUN_SUFFIX[dryRun]}`;
}
