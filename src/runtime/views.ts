// What callers see of the records. Those that are still being made are left out.
import { SYSTEMD_HALT } from './container/signals.ts';
import type { ContainerRecord, SandboxRecord } from './records.ts';
import { rootKindOf } from './root/keep.ts';
import type { Container, Sandbox } from './types.ts';

export function sandboxView({ id, config, createdAt, state, attached }: SandboxRecord): Sandbox {
  return { id, config, createdAt, ready: state === 'ready', ips: attached?.ips ?? [] };
}

export function containerView(record: ContainerRecord): Container {
  const { id, sandboxId, config, instance, imageId, imageRef, logPath, createdAt, user, exit } = record;
  const state = record.state === 'running' || record.state === 'exited' ? record.state : 'created';
  const stopSignal = record.command.stopSignal ?? SYSTEMD_HALT;
  const startedAt = state === 'created' ? undefined : record.startedAt;
  return {
    id,
    sandboxId,
    config,
    instance,
    root: rootKindOf(record),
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
