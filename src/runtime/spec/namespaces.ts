import { LxpodError } from '../../base/errors.ts';
import { isAlive } from '../../base/host/process.ts';
import type { PidNamespace } from '../config.ts';
import type { LxcSpec } from '../engine/lxc-config.ts';
import { hasUserNamespace } from '../security/user-namespace.ts';
import { type ContainerRecord, getReadyPause, isUnprivilegedSystem, type SandboxRecord } from '../store/records.ts';
import type { Store } from '../store/store.ts';

type ContainerSpec = Pick<ContainerRecord, 'config' | 'command' | 'layers'>;

/** Returns the namespaces that a container joins, each as the PID of a process in it. Throws if it can't join. */
export function resolveNamespaces(
  containers: Store<ContainerRecord>,
  sandbox: SandboxRecord,
  container: ContainerSpec,
): LxcSpec['namespaces'] {
  const { pid: pause } = getReadyPause(sandbox);
  const { hostIpc, idMap } = sandbox.config;
  const mode = container.config.pid ?? (container.layers ? (sandbox.config.pid ?? 'container') : 'container');
  const pid = resolvePidNamespace(containers, sandbox, mode);
  if (pid !== undefined && container.command.boots) {
    throw new LxpodError('unsupported', "a system image's init must be PID 1, so it cannot share a process namespace", {
      hint: 'Leave out shareProcessNamespace and hostPID, or give the container a command.',
    });
  }
  const shared = { net: pause, ...(container.layers && { uts: pause }), ...(pid !== undefined && { pid }) };
  if (!isUnprivilegedSystem(container)) return { ...shared, ipc: pause };

  // A user namespace may not mount /proc for a PID namespace that the host's user namespace owns.
  if (pid !== undefined) {
    throw new LxpodError('unsupported', 'an unprivileged system container cannot share a process namespace', {
      hint: 'A privileged one can.',
    });
  }
  if (!hasUserNamespace(sandbox.config)) return { ...shared, ipc: pause };
  // liblxc joins the Pod's user namespace first, and then may not join a namespace that the host's user namespace owns.
  if (hostIpc) {
    throw new LxpodError('unsupported', "an unprivileged system container cannot share the host's IPC", {
      hint: 'It can with hostNetwork, or as a privileged container.',
    });
  }
  return { ...shared, user: pause, ...(idMap && { ipc: pause }) };
}

function resolvePidNamespace(
  containers: Store<ContainerRecord>,
  sandbox: SandboxRecord,
  mode: PidNamespace,
): number | undefined {
  if (mode === 'container') return undefined;
  if (mode === 'host' || (mode === 'pod' && sandbox.config.pid === 'host')) return 1;
  if (mode === 'pod') {
    if (sandbox.config.pid === 'pod') return getReadyPause(sandbox).pid;
    throw new LxpodError('invalid', "the container asks for the Pod's process namespace, and its sandbox has none");
  }
  const target = containers.get(mode.target);
  const init = target.processes?.init;
  if (target.sandboxId === sandbox.id && target.state === 'running' && isAlive(init)) return init.pid;
  throw new LxpodError('wrong-state', `the target container ${target.config.name} is not running in this Pod`);
}
