// What is known about the instance that is being adopted.
import type { EngineNetwork } from '../../../runtime/cards/plan.ts';
import type { Devices, Settings } from '../../../runtime/engine/instance-api.ts';

export interface Original {
  readonly name: string;
  readonly description: string;
  /** Its own keys and those of its profiles. So it is with `devices`. */
  readonly config: Settings;
  readonly devices: Devices;
  /** What the disks have as their sources, by device. */
  readonly hostSources: ReadonlyMap<string, HostSource>;
  readonly volumes: ReadonlyMap<string, CustomVolume>;
  /** The engine's networks that its cards are on. */
  readonly networks: readonly EngineNetwork[];
  /** If LXE made the instance, the keys of the profile that was its Pod. */
  readonly lxeSandbox?: Settings;
  readonly snapshots: readonly string[];
  /** Those of `SYSTEM_FILES` that it has, by path. */
  readonly files: ReadonlyMap<string, string>;
  /** In bytes. A memory limit may be a percentage of it. */
  readonly hostMemory: number;
}

export interface HostSource {
  /** In capitals, the type of a `hostPath`. */
  readonly kind: 'Directory' | 'File' | 'Socket' | 'other' | 'missing';
  /** Whether it is on a mount that propagates. */
  readonly isShared?: boolean;
  readonly hasSubmounts?: boolean;
}

export interface CustomVolume {
  readonly pool: string;
  readonly name: string;
  readonly config: Settings;
  readonly snapshots: readonly string[];
  /** The other instances that have it as a disk. */
  readonly otherUsers: readonly string[];
}

/** Where cloud-init stores the instance ID that it last ran for. */
export const CLOUD_INIT_ID_FILE = '/var/lib/cloud/data/instance-id';

/** The files whose settings a Pod overrides, so that they must move to the manifest. */
export const SYSTEM_FILES = [
  CLOUD_INIT_ID_FILE,
  '/etc/hostname',
  '/etc/hosts',
  '/etc/resolv.conf',
  '/etc/network/interfaces',
  '/etc/network/interfaces.d/',
  '/etc/netplan/',
  '/etc/systemd/network/',
  '/etc/NetworkManager/system-connections/',
  '/etc/sysconfig/network',
  '/etc/sysconfig/network-scripts/',
];
