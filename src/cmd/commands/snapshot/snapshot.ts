import { TEMPORARY_SNAPSHOT_PREFIX } from '../../../addons/backup/capture.ts';
import { parseBackupName } from '../../../addons/backup/schedule/names.ts';
import { listPvcSnapshots, pvcSnapshotSource } from '../../../addons/backup/snapshot-pvc.ts';
import { listRootSnapshots, podSnapshotSource } from '../../../addons/backup/snapshot-root.ts';
import { type Snapshot, type SnapshotSource, timeInName } from '../../../addons/backup/snapshot.ts';
import { LxpodError } from '../../../base/errors.ts';
import { PVCS } from '../../../kube/types/core.ts';
import { printLine, printNotice } from '../../cli/messages.ts';
import { TabWriter } from '../../cli/printers/tab-writer.ts';
import { checkName, inNamespace, runTask, untilInterrupted } from '../backup/task.ts';

interface SnapshotFlags {
  readonly namespace?: string;
  readonly container?: string;
  readonly freeze?: boolean;
  readonly restart?: boolean;
  readonly output?: 'json' | 'name';
}

export function createSnapshot(source: string, given: string | undefined, flags: SnapshotFlags): Promise<void> {
  const name = given ?? timeInName(Date.now());
  checkName('snapshot', name);
  if (name.startsWith(TEMPORARY_SNAPSHOT_PREFIX))
    throw new LxpodError('usage', `names that start with ${TEMPORARY_SNAPSHOT_PREFIX} are lxpod's own`);
  if (parseBackupName(name))
    throw new LxpodError('usage', `${name} has the form of a scheduled snapshot's name, so a schedule might delete it`);
  return withSource(source, flags, async (target) => {
    if (await hasSnapshot(target, name))
      throw new LxpodError('exists', `${target.title} has a snapshot ${name} already`);
    await target.create(name, { freeze: flags.freeze ?? true });
    printLine(`snapshot ${name} of ${target.title} created`);
  });
}

export function restoreSnapshot(source: string, name: string, flags: SnapshotFlags): Promise<void> {
  return withSource(source, flags, async (target) => {
    await requireSnapshot(target, name);
    await target.restore(name, { restart: flags.restart ?? false });
    printLine(`${target.title} restored to snapshot ${name}`);
  });
}

export function deleteSnapshot(source: string, name: string, flags: SnapshotFlags): Promise<void> {
  return withSource(source, flags, async (target) => {
    await requireSnapshot(target, name);
    await target.delete(name);
    printLine(`snapshot ${name} of ${target.title} deleted`);
  });
}

export function listSnapshots(source: string | undefined, flags: SnapshotFlags): Promise<void> {
  const { namespace = 'default', container, output } = flags;
  const { claim, pod } = source === undefined ? {} : parseSource(source, flags);
  return inNamespace(namespace, async (context) => {
    if (claim) await context.client.resource(PVCS, namespace).get(claim);
    const all = [
      ...(pod ? [] : await listPvcSnapshots(context, claim)),
      ...(claim ? [] : await listRootSnapshots(context, pod)),
    ];
    const found = all
      .filter((each) => container === undefined || each.container === container)
      .sort((a, b) => (a.createdAt ?? '').localeCompare(b.createdAt ?? ''));
    if (output === 'json') printLine(JSON.stringify(found, null, 2));
    else if (output === 'name') for (const { name } of found) printLine(name);
    else if (found.length === 0) printNotice(`No snapshots found in ${namespace} namespace.`);
    else
      process.stdout.write(new TabWriter().format([['NAME', 'SOURCE', 'CONTAINER', 'CREATED'], ...found.map(rowOf)]));
  });
}

function rowOf({ name, source, container = '<none>', createdAt = '<unknown>' }: Snapshot): string[] {
  return [name, source, container, createdAt];
}

function parseSource(source: string, { container }: SnapshotFlags): { claim?: string; pod?: string } {
  const [, claim, pod] = /^(?:(?:pvc|persistentvolumeclaims?)\/([^/]+)|(?:po|pods?)\/([^/]+))$/i.exec(source) ?? [];
  if (!claim && !pod) throw new LxpodError('usage', `write the source as pvc/NAME or pod/NAME, not as "${source}"`);
  if (claim && container !== undefined) throw new LxpodError('usage', '-c is for a Pod, not for a claim');
  return { claim, pod };
}

function withSource(
  source: string,
  flags: SnapshotFlags,
  work: (target: SnapshotSource) => Promise<void>,
): Promise<void> {
  const { claim, pod = '' } = parseSource(source, flags);
  return untilInterrupted((signal) =>
    runTask(flags.namespace ?? 'default', signal, async (task) =>
      work(await (claim ? pvcSnapshotSource(task, claim) : podSnapshotSource(task, pod, flags.container))),
    ),
  );
}

async function hasSnapshot(target: SnapshotSource, name: string): Promise<boolean> {
  return (await target.list()).some((each) => each.name === name);
}

async function requireSnapshot(target: SnapshotSource, name: string): Promise<void> {
  if (await hasSnapshot(target, name)) return;
  throw new LxpodError('not-found', `${target.title} has no snapshot ${name}`, {
    hint: '`lxpod snapshot list` shows them.',
  });
}
