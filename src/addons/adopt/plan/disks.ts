// Converts disk devices to volumes. The machine must go on seeing each file with the owner that it saw before.
import { posix } from 'node:path';
import type { Container, Volume } from '../../../kube/types/core.ts';
import { UNSHIFTED_ANNOTATION } from '../../../kube/types/lxpod.ts';
import type { Part } from '../../../kube/types/meta.ts';
import type { Settings } from '../../../runtime/engine/instance-api.ts';
import { isTrue } from '../../../runtime/engine/project.ts';
import { type DataClaim, type Draft, toLabel } from './draft.ts';
import type { CustomVolume, HostSource } from './original.ts';

type MountOptions = Omit<Part<Container, 'volumeMounts'>, 'name' | 'mountPath'>;

/** The options of a disk that a volume can express. */
const VOLUME_OPTIONS = /^(type|path|source|pool|readonly|required|optional|shift|recursive|propagation)$/;

export function mountRoot(draft: Draft, claimName: string): void {
  const [[, disk] = ['', {}]] = draft.takeDevices(({ type, path }) => type === 'disk' && path === '/');
  addMount(draft, 'root', { path: '/' }, { persistentVolumeClaim: { claimName } });
  if (isTrue(disk.readonly))
    draft.container.securityContext = { ...draft.container.securityContext, readOnlyRootFilesystem: true };
}

export function convertDisks(draft: Draft): void {
  for (const [name, disk] of draft.takeDevices(({ type }) => type === 'disk')) {
    const [volume, source] = [draft.original.volumes.get(name), draft.original.hostSources.get(name)];
    if (volume) mountCustomVolume(draft, name, disk, volume);
    else if (source && fitsHostPath(draft, disk, source)) mountHostPath(draft, name, disk, source);
    else draft.profile.devices[name] = disk;
  }
}

function mountCustomVolume(draft: Draft, name: string, disk: Settings, volume: CustomVolume): void {
  for (const option of findOtherOptions(disk))
    draft.omit(`${option} of the disk ${name}`, 'a claim has no such option');
  const isSame = ({ from }: DataClaim): boolean =>
    typeof from !== 'string' && from.pool === volume.pool && from.name === volume.name;
  const subPath = disk.source?.slice(volume.name.length + 1) || undefined;
  const known = draft.claims.find(isSame);
  addMount(
    draft,
    name,
    disk,
    { persistentVolumeClaim: { claimName: known?.name ?? addClaim(draft, name, volume) } },
    { subPath },
  );
  if (known) return;

  const title = `the volume ${volume.name}`;
  for (const snapshot of volume.snapshots)
    draft.omit(`the snapshot ${snapshot} of ${title}`, 'it stays with the original');
  if (volume.config['snapshots.schedule'])
    draft.omit(`snapshots.schedule of ${title}`, "a claim's snapshots have a schedule of their own");
  if (volume.otherUsers.length > 0)
    draft.warnings.push(`${title} is shared with ${volume.otherUsers.join(', ')}, but the Pod has a copy of its own`);
}

/** Returns the new claim's name. */
export function addClaim(draft: Draft, device: string, from: DataClaim['from']): string {
  const name = `${draft.name}.${freeVolumeName(draft, device)}`;
  draft.claims.push({ name, from });
  return name;
}

function fitsHostPath(draft: Draft, disk: Settings, source: HostSource): boolean {
  // The annotation for unshifted mounts is a list of paths.
  if (findOtherOptions(disk).length > 0 || source.kind === 'other' || /,|\s$/.test(disk.path ?? '')) return false;
  // A hostPath is always recursive, and never optional.
  if (source.hasSubmounts && !isTrue(disk.recursive)) return false;
  if (isTrue(disk.optional) || (disk.required && !isTrue(disk.required))) return false;
  const propagation = toPropagation(disk);
  if (!propagation) return true;
  return source.isShared === true && (propagation === 'HostToContainer' || isPrivileged(draft));
}

function mountHostPath(draft: Draft, name: string, disk: Settings, { kind }: HostSource): void {
  const { source: path = '' } = disk;
  if (kind === 'missing') draft.warnings.push(`the Pod waits until the directory ${path} of the disk ${name} exists`);
  const hostPath = { path: posix.normalize(path), type: kind === 'missing' ? 'Directory' : kind };
  const target = addMount(draft, name, disk, { hostPath }, { mountPropagation: toPropagation(disk) });
  // lxpod maps a volume's owners, which the engine does only with `shift`.
  if (isTrue(disk.shift) || isPrivileged(draft)) return;
  const earlier = draft.annotations[UNSHIFTED_ANNOTATION];
  draft.annotations[UNSHIFTED_ANNOTATION] = earlier ? `${earlier},${target}` : target;
}

/** Returns the mount's path. */
export function addMount(
  draft: Draft,
  device: string,
  disk: Settings,
  source: Omit<Volume, 'name'>,
  options: MountOptions = {},
): string {
  const volumes = (draft.spec.volumes ??= []);
  const claim = source.persistentVolumeClaim?.claimName;
  const known = volumes.find(({ persistentVolumeClaim }) => claim && persistentVolumeClaim?.claimName === claim);
  const name = known?.name ?? freeVolumeName(draft, device);
  if (!known) volumes.push({ name, ...source });
  const mountPath = posix.resolve('/', disk.path ?? '');
  const readOnly = isTrue(disk.readonly) || undefined;
  (draft.container.volumeMounts ??= []).push({ name, mountPath, readOnly, ...options });
  return mountPath;
}

function freeVolumeName({ spec }: Draft, device: string): string {
  const base = toLabel(device, 58);
  for (let count = 1; ; count++) {
    const name = count === 1 ? base : `${base}-${count}`;
    if (!spec.volumes?.some((volume) => volume.name === name)) return name;
  }
}

function findOtherOptions(disk: Settings): string[] {
  return Object.keys(disk).filter((option) => disk[option] && !VOLUME_OPTIONS.test(option));
}

function toPropagation({ propagation = '' }: Settings): string | undefined {
  return propagation.endsWith('slave')
    ? 'HostToContainer'
    : propagation.endsWith('shared')
      ? 'Bidirectional'
      : undefined;
}

function isPrivileged({ original }: Draft): boolean {
  return isTrue(original.config['security.privileged']);
}
