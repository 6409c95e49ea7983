import { readFile } from 'node:fs/promises';
import { LxpodError, wrapError } from '../../base/errors.ts';
import { readSmallFile } from '../../base/host/files.ts';
import { readProcessFile } from '../../base/host/process.ts';
import { runProgram } from '../../base/host/program.ts';
import type { SecurityProfile } from '../config.ts';

const DEFAULT_NAME = 'lxpod-default';

// All containers share one profile, unlike with the engines' own, so that those of a Pod may signal each other. It is a
// second line of defence for the read-only and masked mounts, in case a container has the capabilities to bypass them.
const DEFAULT_PROFILE = `
abi <abi/3.0>,
profile ${DEFAULT_NAME} flags=(attach_disconnected,mediate_deleted) {
  capability,
  file,
  network,
  unix,
  umount,
  deny mount,

  signal (receive),
  signal (send) peer=${DEFAULT_NAME},
  ptrace (readby, tracedby),
  ptrace (read, trace) peer=${DEFAULT_NAME},

  deny /proc/{kcore,kmem,mem,sysrq-trigger} rwklx,
  deny /proc/{acpi,bus,fs,irq,scsi}/** w,
  deny /proc/sys/{abi,debug,dev,fs,net,user,vm}/** w,
  deny /proc/sys/kernel/{[^s],s[^h],sh[^m]}** w,
  deny /sys/{[^f],f[^s]}** wklx,
  deny /sys/fs/{[^c],c[^g]}** wklx,
  deny /sys/{firmware,kernel/security,devices/virtual/powercap}/** rwklx,
}
`;

/** Returns the name of a container's profile, or undefined for none. It loads the default profile if need be. */
export async function resolveAppArmorProfile(profile: SecurityProfile): Promise<string | undefined> {
  if (profile === 'unconfined') return undefined;
  const loaded = await loadedProfiles();
  if (profile !== 'default') {
    if (loaded?.includes(profile.localhost)) return profile.localhost;
    const reason = loaded ? 'it is not loaded' : 'AppArmor is off on this machine';
    throw new LxpodError('invalid', `cannot use the AppArmor profile ${profile.localhost}: ${reason}`);
  }
  if (!loaded) return undefined;
  if (!loaded.includes(DEFAULT_NAME)) {
    const args = ['--replace', '--skip-cache'];
    await runProgram('apparmor_parser', args, { input: DEFAULT_PROFILE }).catch((cause: unknown) => {
      throw wrapError('failed', `cannot load the AppArmor profile ${DEFAULT_NAME}`, cause);
    });
  }
  return DEFAULT_NAME;
}

/** Returns the label that a process runs under, or undefined if it is unconfined. */
export function readAppArmorLabel(pid: number): string | undefined {
  if (!isEnabled()) return undefined;
  const label = withoutMode(readProcessFile(pid, 'attr/apparmor/current')?.trim() ?? 'unconfined');
  return label === 'unconfined' ? undefined : label;
}

function isEnabled(): boolean {
  return readSmallFile('/sys/module/apparmor/parameters/enabled')?.startsWith('Y') ?? false;
}

async function loadedProfiles(): Promise<string[] | undefined> {
  if (!isEnabled()) return undefined;
  return (await readFile('/sys/kernel/security/apparmor/profiles', 'utf8')).split('\n').map(withoutMode);
}

function withoutMode(label: string): string {
  return label.replace(/ \(\w+\)$/, '');
}
