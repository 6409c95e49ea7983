// Which of an instance's settings are the Pod's, and which its user may change through the engine. These functions are
// pure.
import { isDeepStrictEqual } from 'node:util';
import { type Instance, isRootDisk, type NewInstance, type Settings } from './instance-api.ts';
import { CONTAINER_KEY, OVERLAY_KEY, POD_KEY } from './keys.ts';

export type InstanceSettings = Pick<NewInstance, 'profiles' | 'config' | 'devices'>;
type ChangeableFields = InstanceSettings & Pick<Instance, 'ephemeral'>;

/** The engine's own notes, its schedule of snapshots, and a user's labels. None changes how the container runs. */
const FREE_KEYS = /^(volatile|image|snapshots|user)\.(?!(user-data|network-config)$)/;
/** The keys that only some containers get, so an earlier container may have left them. */
const PER_CONTAINER_KEYS = /^(security\.(nesting|idmap\.\w+)|(user|cloud-init)\.user-data)$/;

/** Returns the keys that stay as they are, unless lxpod has a value for them. */
export function freeSettings({ config }: Pick<Instance, 'config'>): Settings {
  return Object.fromEntries(Object.entries(config).filter(([key]) => FREE_KEYS.test(key)));
}

/** Returns the settings that an instance must keep, given the instance as lxpod has made it. */
export function plannedSettings({ profiles, config, devices }: InstanceSettings): InstanceSettings {
  const isPlanned = (key: string): boolean =>
    !FREE_KEYS.test(key) || [POD_KEY, CONTAINER_KEY, OVERLAY_KEY].includes(key);
  return { profiles, config: Object.fromEntries(Object.entries(config).filter(([key]) => isPlanned(key))), devices };
}

/** Returns what a container's instance should have. Its root disk stays as it is, as a claim may resize it. */
export function desiredSettings(present: InstanceSettings, planned: InstanceSettings): ChangeableFields {
  const others = Object.entries(planned.devices).filter(([, device]) => !isRootDisk(device));
  // A kept instance masks the root disks of its profiles.
  const roots = Object.entries(present.devices).filter(([, device]) => isRootDisk(device) || device.type === 'none');
  return {
    ephemeral: false,
    profiles: planned.profiles,
    config: { ...freeSettings(present), ...planned.config },
    devices: Object.fromEntries([...roots, ...others]),
  };
}

/** Names what differs: a key, `device NAME`, `profiles` or `ephemeral`. */
export function listChanges(present: ChangeableFields, desired: ChangeableFields): string[] {
  // The engine stores no empty value.
  const differing = <T>(a: Readonly<Record<string, T>>, b: Readonly<Record<string, T>>): string[] =>
    Object.keys({ ...a, ...b }).filter((key) => !isDeepStrictEqual(a[key] || undefined, b[key] || undefined));
  return [
    ...differing(present.config, desired.config),
    ...differing(present.devices, desired.devices).map((name) => `device ${name}`),
    ...(['profiles', 'ephemeral'] as const).filter((field) => !isDeepStrictEqual(present[field], desired[field])),
  ];
}

/** Names what a user has added to a kept instance, and the next container's settings lack. */
export function listAdditions(present: InstanceSettings, next: InstanceSettings): string[] {
  const keys = Object.keys(present.config).filter((key) => !(key in next.config) && !PER_CONTAINER_KEYS.test(key));
  const devices = Object.entries(present.devices).filter(([name, { type }]) => !next.devices[name] && type !== 'none');
  return [...keys, ...devices.map(([name]) => `device ${name}`)];
}
