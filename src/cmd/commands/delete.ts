import { type Command, Option } from 'commander';
import { ignoring, LxpodError } from '../../base/errors.ts';
import { monotonicNow } from '../../base/host/clock.ts';
import { pathsFromEnv } from '../../base/host/paths.ts';
import { areDeletionsHeld } from '../../base/state/deletion-hold.ts';
import { Field } from '../../kube/machinery/field.ts';
import { getPodTemplate } from '../../kube/machinery/pod.ts';
import { qualifiedKind } from '../../kube/types/group-version.ts';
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
import { qualifiedName } from '../cli/printers/printers.ts';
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
  const deleter = new Deleter(flags);
  await withSelection(args, flags, async (selection) => {
    const found = await selection.requireNameOrSelector().fetch();
    if (found.length === 0 && selection.targets.some(({ name }) => name === undefined)) printLine('No resources found');
    if (flags.force && found.some(({ object }) => object.kind === 'Pod')) {
      printWarning("Immediate deletion does not wait for the Pod's containers to stop.");
    }
    // NetworkPolicies go last, so that the Pods that go with them are guarded until they have stopped.
    const policies = found.filter(({ object }) => isNetworkPolicy(object));
    const others = found.filter(({ object }) => !isNetworkPolicy(object));
    const namespaces = new Set(policies.map(podNamespaceOf));
    const guarded = new Set(others.filter((info) => holdsPods(info) && namespaces.has(podNamespaceOf(info))));

    for (const info of others) await deleter.delete(info, { afterItsPods: guarded.has(info) });
    if (flags.wait || guarded.size > 0) await reportHeldDeletions([...deleter.pending]);
    const remaining = new Map((await deleter.wait([...guarded])).map((info) => [podNamespaceOf(info), info.object]));
    for (const policy of policies) {
      const holder = remaining.get(podNamespaceOf(policy));
      if (holder) printWarning(`${qualifiedName(policy.object)} stays, as ${qualifiedName(holder)} has not gone`);
      else await deleter.delete(policy);
    }
    if (flags.wait) await deleter.wait([...deleter.pending]);
  });
}

/** Deletes objects and waits for them. It reports a failure, and lets the command go on with its other objects. */
class Deleter {
  /** The objects that have been deleted, and not yet waited for. */
  readonly pending = new Set<ResourceInfo>();
  readonly #flags: DeleteFlags;
  readonly #gracePeriodSeconds: number | undefined;
  #deadline: number | undefined;

  constructor(flags: DeleteFlags) {
    this.#flags = flags;
    this.#gracePeriodSeconds = gracePeriod(flags);
  }

  /** With `afterItsPods`, the object is deleted in the foreground, so it is gone only once its Pods are. */
  async delete(info: ResourceInfo, { afterItsPods = false } = {}): Promise<void> {
    const { cascade = 'background', dryRun, output } = this.#flags;
    const policy = PROPAGATION_POLICIES[cascade];
    const options: DeleteOptions = {
      gracePeriodSeconds: this.#gracePeriodSeconds,
      propagationPolicy: afterItsPods && policy === 'Background' ? 'Foreground' : policy,
      preconditions: { uid: info.object.metadata?.uid },
      dryRun: dryRun === 'server' ? ['All'] : undefined,
    };
    try {
      // The object may have been deleted since it was listed, together with its owner or its namespace.
      if (dryRun !== 'client') await info.resource.delete(info.name, options).catch(ignoring('not-found'));
    } catch (error) {
      return reportStatusError(error);
    }
    printLine(output ? qualifiedName(info.object) : deletedMessage(info, this.#flags));
    if (dryRun === 'none') this.pending.add(info);
  }

  /** Returns those of the objects that are still there. The timeout counts from the first wait. */
  async wait(infos: readonly ResourceInfo[]): Promise<ResourceInfo[]> {
    const { timeout = 0, dryRun } = this.#flags;
    const remaining = new Set(dryRun === 'none' ? infos : []);
    for (const info of infos.filter((each) => this.pending.delete(each))) {
      this.#deadline ??= timeout > 0 ? monotonicNow() + timeout : Infinity;
      await waitForDeletion(info.resource, info.object, this.#deadline).then(() => remaining.delete(info), reportError);
    }
    return [...remaining];
  }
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
