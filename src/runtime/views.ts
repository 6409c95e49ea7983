// What callers see of the records. Those that are still being made are left out.
import { SYSTEMD_HALT_SIGNAL } from './container/signals.ts';
import type { ContainerRecord, SandboxRecord } from './records.ts';
import { getRootKind } from './root/keep.ts';
import type { Container, Sandbox } from './types.ts';

export function toSandbox({ id, config, createdAt, state, attached }: SandboxRecord): Sandbox {
  return { id, config, createdAt, ready: state === 'ready', ips: attached?.ips ?? [] };
}

export function toContainer(record: ContainerRecord): Container {
  const { id, sandboxId, config, instance, imageId, imageRef, logPath, createdAt, user, exit } = record;
  const state = record.state === 'running' || record.state === 'exited' ? record.state : 'created';
  const stopSignal = record.command.stopSignal ?? SYSTEMD_HALT_SIGNAL;
  const startedAt = state === 'created' ? undefined : record.startedAt;
  return {
    id,
    sandboxId,
    config,
    instance,
    root: getRootKind(record),
    rootImage: record.rootImage,
    imageId,
    imageRef,
    logPath,
    stopSignal,
    state,
    createdAt,
    startedAt,
    user,
    exit,
  };
}
