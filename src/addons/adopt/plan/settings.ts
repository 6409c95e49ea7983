// Converts the keys and devices that are not about limits, disks or the network, and reports all that is left.
import { envName } from '../../../kube/machinery/formats.ts';
import { NESTING_ANNOTATION } from '../../../kube/types/lxpod.ts';
import { isTrue } from '../../../runtime/engine/project.ts';
import type { Draft } from './draft.ts';

/** The keys that the engine goes on applying. Those for cloud-init may hold passwords, so they stay out of the manifest. */
const PROFILE_KEYS = new RegExp(
  `^(${[
    'limits\\.(processes|disk\\.priority|hugepages\\..+|kernel\\..+)',
    'linux\\.(kernel_modules.*|sysctl\\..+)',
    'nvidia\\..+',
    'raw\\.(idmap|apparmor|seccomp)',
    'security\\.(idmap\\..+|syscalls\\..+|devlxd.*|guestapi.*)',
    'cloud-init\\.(user-data|vendor-data|ssh-keys\\..+)',
    'user\\..+',
  ].join('|')})$`,
);
const PROFILE_DEVICES = ['proxy', 'unix-char', 'unix-block', 'unix-hotplug', 'usb', 'gpu', 'tpm'];

/** The keys that the root's copy has too, or that are true of every kept root. */
const ROOT_KEYS = /^(volatile\..+|image\..+|user\.lxpod\..+|security\.protection\.delete)$/;

const REASONS: readonly [RegExp, string][] = [
  [/^raw\.lxc$/, "lxpod writes liblxc's configuration itself"],
  [/^(user|cloud-init)\.network-config$/, "the Pod's cards are set up before the system boots"],
  [/^snapshots\./, "a claim's snapshots have a schedule of their own"],
  [/^boot\./, 'the Pod runs whenever the host does, unless it is scaled to 0'],
  [/^limits\.cpu\.priority$/, "the container's CPU request decides its share"],
  [/^limits\.memory\.swap/, 'a container with a memory limit gets no swap'],
  [/^(migration|cluster)\./, 'a Pod stays on its host'],
];

/** lxpod gives these variables to cloud-init. */
const RESERVED_VARIABLES = ['user-data', 'meta-data', 'network-config'];

export function convertEnvironment(draft: Draft): void {
  for (const [key, value] of draft.takeAll(/^environment\./)) {
    const name = key.slice('environment.'.length);
    const problem = RESERVED_VARIABLES.includes(name) ? 'would configure cloud-init' : envName(name);
    if (problem) draft.omit(key, `its name ${problem}`);
    // Kubernetes would expand `$(NAME)` and `$$`.
    else (draft.container.env ??= []).push({ name, value: value.replace(/\$(?=[$(])/g, () => '$$') });
  }
}

export function convertSecurity(draft: Draft): void {
  if (isTrue(draft.take('security.nesting'))) {
    draft.annotations[NESTING_ANNOTATION] = 'true';
    // This allows the annotation.
    draft.profile.config['security.nesting'] = 'true';
  }
  if (isTrue(draft.take('security.privileged'))) {
    draft.container.securityContext = { ...draft.container.securityContext, privileged: true };
    for (const [key] of draft.takeAll(/^(security\.(idmap|syscalls)\.|raw\.(idmap|apparmor|seccomp)$)/))
      draft.omit(key, 'a privileged container is not confined');
    draft.warnings.push(
      "a privileged Pod may do more than a privileged instance: it has the host's devices, and its init can set the host's sysctls. Files keep their owners if you remove `privileged`",
    );
  } else if (isTrue(draft.original.config['security.idmap.isolated'])) {
    // The engine would give the copy another range, and the host's files that the machine owns would be nobody's.
    const base = draft.original.config['volatile.idmap.base'];
    if (base) draft.profile.config['security.idmap.base'] = base;
  }
}

/** Call it last. */
export function convertRest(draft: Draft): void {
  const seconds = draft.take('boot.host_shutdown_timeout');
  if (seconds) draft.spec.terminationGracePeriodSeconds = Math.max(Number(seconds), 0);
  if (isTrue(draft.original.config['boot.autostart'])) draft.take('boot.autostart');
  draft.takeAll(ROOT_KEYS);
  for (const [key, value] of draft.takeAll(/^/)) {
    const [, reason] = REASONS.find(([pattern]) => pattern.test(key)) ?? [];
    if (!reason && PROFILE_KEYS.test(key)) draft.profile.config[key] = value;
    else draft.omit(key, reason ?? 'a Pod has no such setting');
  }
  for (const [name, device] of draft.takeDevices(({ type }) => type !== 'none')) {
    if (PROFILE_DEVICES.includes(device.type ?? '')) draft.profile.devices[name] = device;
    else draft.omit(`the device ${name}`, `a Pod can't have a device of the type ${device.type}`);
  }
  for (const name of draft.original.snapshots) draft.omit(`the snapshot ${name}`, 'it stays with the original');
}
