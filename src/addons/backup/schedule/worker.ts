// The process of one run, which the daemon forks so that packing and encrypting don't stall its event loop. The run
// rolls back if the daemon disconnects or dies. If this process dies instead, the daemon rolls back its journal.
import { constants, getPriority, setPriority } from 'node:os';
import { errorMessage, hasCode } from '../../../base/errors.ts';
import { Client } from '../../../client/client.ts';
import { apiSocket, unixTransport } from '../../../client/transport.ts';
import { LOCAL_SCOPE } from '../../../node/kubelet/host/pod-files.ts';
import { connectToSnapshotService } from '../../../runtime/service/snapshots.ts';
import { withTask } from '../with-task.ts';
import type { Outcome } from './plan.ts';
import { runSchedule } from './run.ts';
import type { WorkerRequest } from './runner.ts';
import { NoSpaceError, SpaceGuard } from './space.ts';

const MAX_WARNINGS = 10;

async function work(request: WorkerRequest, signal: AbortSignal): Promise<Outcome> {
  const { paths, thresholds, namespace, name, uid } = request;
  const warnings: string[] = [];
  const warn = (message: string): void => {
    if (warnings.length < MAX_WARNINGS) warnings.push(message);
  };
  const ignore = (): void => {};
  try {
    const client = new Client(unixTransport(apiSocket(paths)));
    const runtime = await connectToSnapshotService(paths, LOCAL_SCOPE);
    const options = { client, runtime, paths, namespace, signal, warn, note: ignore, onWait: ignore };
    const space = new SpaceGuard(paths, thresholds);
    return { warnings, result: await withTask(options, (task) => runSchedule(task, { name, uid, space })) };
  } catch (error) {
    const message = errorMessage(error);
    const isFull =
      error instanceof NoSpaceError || hasCode(error, 'ENOSPC', 'EDQUOT') || /no space left/i.test(message);
    return { warnings, result: { reason: isFull ? 'NoSpace' : 'Failed', message } };
  }
}

const stop = new AbortController();
for (const event of ['disconnect', 'SIGTERM', 'SIGINT']) process.on(event, () => stop.abort());
if (!process.connected) process.exit(1);
// tar and zstd inherit this, and would otherwise compete with the Pods for every core.
setPriority(Math.max(getPriority(), constants.priority.PRIORITY_BELOW_NORMAL));
const outcome = await work(JSON.parse(process.argv[2] ?? '') as WorkerRequest, stop.signal);
process.send?.(outcome, () => process.exit());
