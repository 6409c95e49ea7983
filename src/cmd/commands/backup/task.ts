import type { NamespaceContext, Task } from '../../../addons/backup/task.ts';
import { withTask } from '../../../addons/backup/with-task.ts';
import { LxpodError } from '../../../base/errors.ts';
import { pathsFromEnv } from '../../../base/host/paths.ts';
import { dnsLabel } from '../../../kube/machinery/formats.ts';
import { LOCAL_SCOPE } from '../../../node/kubelet/host/pod-files.ts';
import { connectToSnapshotService } from '../../../runtime/service/snapshots.ts';
import { printNotice, printWarning } from '../../cli/messages.ts';
import { interruptible } from '../../cli/program.ts';
import { withApi } from '../../cli/resource/connect.ts';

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

function connect(work: (context: Omit<NamespaceContext, 'namespace'>) => Promise<void>): Promise<void> {
  const paths = pathsFromEnv();
  return withApi(async ({ client }) => {
    // Ignore a closed pipe, because the work must still be finished or rolled back.
    process.stdout.removeAllListeners('error').on('error', () => {});
    process.stderr.on('error', () => {});
    const runtime = await connectToSnapshotService(paths, LOCAL_SCOPE);
    await work({ client, runtime, paths });
  });
}

/** Without a namespace, the task is about the whole host. */
export function runTask<Namespace extends string | undefined>(
  namespace: Namespace,
  signal: AbortSignal,
  work: (task: Task & { readonly namespace: Namespace }) => Promise<void>,
): Promise<void> {
  if (namespace !== undefined) checkName('namespace', namespace);
  const where = namespace ? ` in the namespace ${namespace}` : '';
  const onWait = (): void => printNotice(`Waiting for another backup, restore or snapshot${where}.`);
  return connect((context) =>
    withTask({ ...context, namespace, signal, onWait, note: printNotice, warn: printWarning }, work),
  );
}
