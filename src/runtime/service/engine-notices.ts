// What lxpod tells a user whose command to the engine it has undone, or can't give its usual meaning. The engine's
// client has finished by then, so this becomes an Event of the Pod and a line in the daemon's log.
import type { ContainerRecord } from '../store/records.ts';
import type { Context } from './context.ts';

const ALTERNATIVES: readonly (readonly [RegExp, string])[] = [
  [/^limits\.(cpu|memory)/, "Set the container's resources in the Pod."],
  [/^device /, 'Give the Pod a volume, or a profile that has the device.'],
  [/^(environment\.|cloud-init\.|user\.(user-data|network-config))/, "Set the container's env in the Pod."],
  [/^security\.(privileged|nesting)/, "Use the container's securityContext, or the annotation lxpod.io/nesting."],
  [/^(raw\.lxc|user\.lxpod\.|security\.protection\.|boot\.autostart|cluster\.|ephemeral)/, 'lxpod relies on it.'],
  [/./, 'Put it in a profile, and name that in the annotation lxpod.io/profiles.'],
];

export function notify(context: Context, { id, sandboxId }: ContainerRecord, notice: string): void {
  // The container may have been removed while lxpod waited for the engine.
  if (context.containers.find(id)) context.emit({ type: 'notice', sandboxId, containerId: id, notice });
}

export function reportUndoneSettings(context: Context, container: ContainerRecord, names: readonly string[]): void {
  if (names.length === 0) return;
  const advice = new Set(names.map((name) => ALTERNATIVES.find(([pattern]) => pattern.test(name))?.[1]));
  const change = `The change to ${names.join(', ')} of the instance ${container.instance} is undone.`;
  notify(context, container, [change, ...advice].join(' '));
}
