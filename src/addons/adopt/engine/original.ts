// Gathers all that an adoption needs to know about an instance. Nothing here changes it.
import { realpath, stat } from 'node:fs/promises';
import { totalmem } from 'node:os';
import { basename, join } from 'node:path';
import { ignoring, LxpodError } from '../../../base/errors.ts';
import { readMountTable } from '../../../base/host/mounts.ts';
import { didYouMean } from '../../../kube/machinery/suggest.ts';
import { findNetworks, RESERVATION_NAME } from '../../../runtime/cards/engine-networks.ts';
import { listNics } from '../../../runtime/cards/plan.ts';
import { clusterMember } from '../../../runtime/engine/cluster.ts';
import type { Engine } from '../../../runtime/engine/engine.ts';
import { type Instance, instanceUrl, listInstanceNames, type Settings } from '../../../runtime/engine/instance-api.ts';
import { hasContainer, Instances } from '../../../runtime/engine/instances.ts';
import { isKept } from '../../../runtime/engine/kept-instance.ts';
import { LEFT_KEY } from '../../../runtime/engine/keys.ts';
import { isTrue, listProjects } from '../../../runtime/engine/project.ts';
import { isRootCopy } from '../../../runtime/storage/root-copies.ts';
import { volumeUrl } from '../../../runtime/storage/volume-api.ts';
import { type CustomVolume, type HostSource, type Original, SYSTEM_FILES } from '../plan/original.ts';
import { readInstanceFiles } from './instance-files.ts';

export interface FullInstance extends Instance {
  readonly type: string;
  readonly profiles: readonly string[];
  readonly devices: Instance['expanded_devices'];
  readonly expanded_config: Settings;
  readonly last_used_at: string;
}

/** Throws unless the instance is a stopped container of the user's own. `engine` is in the instance's project. */
export async function getAdoptable(engine: Engine, name: string): Promise<FullInstance> {
  const { title, client, project } = engine;
  const projects = await listProjects(engine);
  if (!projects.includes(project))
    throw new LxpodError('not-found', `${title} has no project ${project}`, { hint: didYouMean(project, projects) });
  const names = await listInstanceNames(engine);
  if (!names.includes(name)) {
    const hint = didYouMean(name, names) ?? `\`${client} list --all-projects\` shows them, and --project chooses one.`;
    throw new LxpodError('not-found', `${title} has no instance ${name} in the project ${project}`, { hint });
  }

  const instance = await engine.call<FullInstance>('GET', instanceUrl(name));
  if (instance.type !== 'container')
    throw new LxpodError('unsupported', `${name} is a virtual machine, and a Pod has only containers`);
  const isPlaceholder = name.startsWith('lxpod-pvc-') || RESERVATION_NAME.test(name);
  const isOwn = hasContainer(instance) || isKept(instance) || isRootCopy(instance) || isPlaceholder;
  if (isOwn && !instance.config[LEFT_KEY]) throw new LxpodError('invalid', `${name} is one of lxpod's own instances`);
  const member = await clusterMember(engine);
  if (member !== undefined && instance.location !== member)
    throw new LxpodError('unsupported', `${name} is on the cluster member ${instance.location}: adopt it there`);
  if (instance.status !== 'Stopped') {
    const hint = `\`${client} stop ${name} --project ${project}\` stops it.`;
    throw new LxpodError('wrong-state', `${name} is ${instance.status.toLowerCase()}, and must be stopped`, { hint });
  }
  return instance;
}

export async function inspectOriginal(engine: Engine, instance: FullInstance): Promise<Original> {
  const { name, description, expanded_config: config, expanded_devices: devices } = instance;
  const [hostSources, volumes] = [new Map<string, HostSource>(), new Map<string, CustomVolume>()];
  for (const [key, { type, path, pool, source }] of Object.entries(devices)) {
    if (type !== 'disk' || path === '/' || !source) continue;
    if (pool) volumes.set(key, await inspectVolume(engine, instance, { pool, name: source.replace(/\/.*/, '') }));
    else if (source.startsWith('/')) hostSources.set(key, await inspectHostSource(source));
  }
  const profiles = await new Instances(engine).profiles(instance.profiles);
  return {
    name,
    description,
    config,
    devices,
    hostSources,
    volumes,
    networks: await findNetworks(engine, listNics([{ name, devices }])),
    lxeSandbox: profiles.find((profile) => isTrue(profile.config['user.cri']))?.config,
    snapshots: await listNames(engine, `${instanceUrl(name)}/snapshots`),
    files: await readInstanceFiles(engine, instance, SYSTEM_FILES),
    hostMemory: totalmem(),
  };
}

async function inspectVolume(
  engine: Engine,
  owner: Instance,
  volume: Pick<CustomVolume, 'pool' | 'name'>,
): Promise<CustomVolume> {
  type Found = { config: Settings; used_by: string[] | null };
  const { config, used_by: users } = await engine.call<Found>('GET', await volumeUrl(engine, volume));
  const instances = (users ?? []).filter((url) => url.startsWith('/1.0/instances/')).map(nameInUrl);
  const snapshots = await listNames(engine, await volumeUrl(engine, volume, { below: '/snapshots' }));
  return { ...volume, config, snapshots, otherUsers: instances.filter((name) => name !== owner.name) };
}

async function inspectHostSource(source: string): Promise<HostSource> {
  const path = await realpath(source).catch(ignoring('ENOENT', 'ENOTDIR'));
  if (path === undefined) return { kind: 'missing' };
  const [stats, mounts] = await Promise.all([stat(path), readMountTable()]);
  const isBelow = (inner: string, outer: string): boolean => `${inner}/`.startsWith(join(outer, '/'));
  const parents = mounts.filter(({ point }) => isBelow(path, point)).sort((a, b) => a.point.length - b.point.length);
  return {
    kind: stats.isDirectory() ? 'Directory' : stats.isFile() ? 'File' : stats.isSocket() ? 'Socket' : 'other',
    isShared: parents.at(-1)?.tags.some((tag) => tag.startsWith('shared:')),
    hasSubmounts: mounts.some(({ point }) => point !== path && isBelow(point, path)),
  };
}

async function listNames(engine: Engine, url: string): Promise<string[]> {
  return ((await engine.call<string[] | null>('GET', url)) ?? []).map(nameInUrl);
}

function nameInUrl(url: string): string {
  return decodeURIComponent(basename(url.replace(/\?.*/, '')));
}
