import { Journal } from '../../../addons/backup/journal.ts';
import type { NamespaceContext, Task } from '../../../addons/backup/task.ts';
import { type Step, undo } from '../../../addons/backup/undo.ts';
import { LxpodError } from '../../../base/errors.ts';
import { pathsFromEnv } from '../../../base/host/paths.ts';
import { ALL_NAMESPACES } from '../../../base/state/deletion-hold.ts';
import { dnsLabel } from '../../../kube/machinery/formats.ts';
import { inspectNode } from '../../../node/kubelet/host/local-node.ts';
import { LOCAL_SCOPE } from '../../../node/kubelet/host/pod-files.ts';
import { connectToSnapshotService } from '../../../runtime/service/snapshots.ts';
import { printNotice, printWarning } from '../../cli/messages.ts';
import { interruptible } from '../../cli/program.ts';
import { type Connection, withApi } from '../../cli/resource/connect.ts';

export function checkName(what: string, name: string): void {
  const problem = dnsLabel(name);
  if (problem) throw new LxpodError('usage', `${JSON.stringify(name)} cannot be the name of a ${what}: ${problem}`);
}

/** Like `interruptible`, with a message for the interruption. */
export function untilInterrupted<T>(work: (signal: AbortSignal) => Promise<T>): Promise<T> {
  return interruptible((signal) =>
    work(signal).catch((cause: unknown) => {
      if (!(cause instanceof Error && cause.name === 'AbortError')) throw cause;
      throw new LxpodError('cancelled', 'interrupted; nothing was changed', { cause });
    }),
  );
}

export function inNamespace(namespace: string, work: (context: NamespaceContext) => Promise<void>): Promise<void> {
  checkName('namespace', namespace);
  return connect((context) => work({ ...context, namespace }));
}

function connect(
  work: (context: Omit<NamespaceContext, 'namespace'>, connection: Connection) => Promise<void>,
): Promise<void> {
  const paths = pathsFromEnv();
  return withApi(async (connection) => {
    // Ignore a closed pipe, because the work must still be finished or rolled back.
    process.stdout.removeAllListeners('error').on('error', () => {});
    process.stderr.on('error', () => {});
    const runtime = await connectToSnapshotService(paths, LOCAL_SCOPE);
    await work({ client: connection.client, runtime, paths }, connection);
  });
}

/** Without a namespace, the task is about the whole host. */
export function runTask<Namespace extends string | undefined>(
  namespace: Namespace,
  signal: AbortSignal,
  work: (task: Task & { readonly namespace: Namespace }) => Promise<void>,
): Promise<void> {
  if (namespace !== undefined) checkName('namespace', namespace);
  return connect((context, { discovery }) => {
    const { client, runtime, paths } = context;
    const options = {
      paths,
      namespace: namespace ?? ALL_NAMESPACES,
      undo: (step: Step, owner: string) => undo(step, { client, runtime, namespace: owner }),
    };
    const where = namespace ? ` in the namespace ${namespace}` : '';
    const onWait = (): void => printNotice(`Waiting for another backup, restore or snapshot${where}.`);
    return Journal.run(options, { signal, onWait }, async (journal) => {
      const types = (await discovery.all()).filter(({ verbs }) => verbs.includes('create') && verbs.includes('list'));
      const node = inspectNode(paths.state).name;
      await work({ ...context, namespace, node, types, journal, signal, note: printNotice, warn: printWarning });
    });
  });
}
