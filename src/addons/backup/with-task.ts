import { ALL_NAMESPACES } from '../../base/state/deletion-hold.ts';
import { RestMapper } from '../../client/rest-mapper.ts';
import { inspectNode } from '../../node/kubelet/host/local-node.ts';
import { Journal } from './journal.ts';
import type { Task } from './task.ts';
import { type Step, undo } from './undo.ts';

interface TaskOptions<Namespace> extends Omit<Task, 'namespace' | 'node' | 'types' | 'journal'> {
  readonly namespace: Namespace;
  /** Called if another task has the lock. */
  readonly onWait: () => void;
}

/** Runs `work` with the lock and the journal of a namespace, or of the whole host if there is no namespace. */
export function withTask<Namespace extends string | undefined, T>(
  { onWait, ...context }: TaskOptions<Namespace>,
  work: (task: Task & { readonly namespace: Namespace }) => Promise<T>,
): Promise<T> {
  const { client, runtime, paths, namespace, signal } = context;
  const options = {
    paths,
    namespace: namespace ?? ALL_NAMESPACES,
    undo: (step: Step, owner: string) => undo(step, { client, runtime, namespace: owner }),
  };
  return Journal.run(options, { signal, onWait }, async (journal) => {
    const served = await new RestMapper(client).all();
    const types = served.filter(({ verbs }) => verbs.includes('create') && verbs.includes('list'));
    return work({ ...context, node: inspectNode(paths.state).name, types, journal });
  });
}
