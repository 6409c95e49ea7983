// Translates a container into the request that creates its instance in the engine.
import { LxpodError } from '../../base/errors.ts';
import { oomCounterFile } from '../cgroups/usage.ts';
import type { IdMap } from '../config.ts';
import { cpuLimitSettings } from '../engine/cpu-limit.ts';
import { ensureEmptyImage } from '../engine/empty-image.ts';
import type { Installation } from '../engine/installation.ts';
import type { Devices, NewInstance, Settings } from '../engine/instance-api.ts';
import { CONTAINER_KEY, META_DATA_KEY, POD_KEY } from '../engine/keys.ts';
import { rawLxc } from '../engine/lxc-config.ts';
import type { Image } from '../images.ts';
import { usesEngineAppArmor } from '../security/confinement.ts';
import { resolveDeviceRules } from '../spec/devices.ts';
import { resolveContainerFeatures } from '../spec/engine-features.ts';
import { resolveNamespaces } from '../spec/namespaces.ts';
import { getHostname } from '../spec/sandbox.ts';
import { parseSignal } from '../spec/signals.ts';
import { containerPaths } from '../store/container-paths.ts';
import { type ContainerRecord, getRootKind, isUnprivilegedSystem, type SandboxRecord } from '../store/records.ts';
import { findSeed } from '../store/seeds.ts';
import type { Context } from './context.ts';
import { readDirectStartProbe } from './instance-start.ts';

interface InstancePlan {
  readonly instance: NewInstance;
  /** Whether a profile configures more than metadata, so that the container must be started through the engine. */
  readonly engineDevices: boolean;
}

type DevicePlan = Pick<InstancePlan, 'engineDevices'> & { devices: Devices };

export async function planInstance(
  context: Context,
  sandbox: SandboxRecord,
  container: ContainerRecord,
  { image, cloudInitId }: { image: Image; cloudInitId?: string },
): Promise<InstancePlan> {
  const { config, command, cgroups } = container;
  const { security = {} } = config;
  const system = image.kind === 'system';
  const rootKind = getRootKind(container);
  const features = await resolveContainerFeatures(context, sandbox.config, container.config.name);
  const engine = await context.instances.installation();
  const usesRoot = system && rootKind !== 'volume';
  const { devices, engineDevices } = await planDevices(context, features.profiles, usesRoot);
  const paths = containerPaths(context, container.id);
  const counter = oomCounterFile(context.cgroups, cgroups.inner);

  const raw = rawLxc({
    name: container.instance,
    engine,
    permit: paths.startPermit,
    helperPath: context.spawner.helperPath,
    system,
    privileged: security.privileged ?? false,
    engineDevices,
    engineAppArmor: usesEngineAppArmor(system, security),
    noNewPrivileges: container.confinement.noNewPrivileges,
    root: system ? paths.systemRoot : paths.ociRoot,
    rootOnVolume: rootKind === 'volume',
    namespaces: resolveNamespaces(context.containers, sandbox, container),
    cgroupVersion: context.cgroups.version,
    cgroups,
    deviceRules: await resolveDeviceRules(config.devices),
    oomCounter: counter === undefined ? undefined : { file: counter, copy: paths.oomCopy },
    haltSignal: command.stopSignal === undefined ? undefined : parseSignal(command.stopSignal),
  });
  const settings: Record<string, string> = {
    'raw.lxc': raw,
    'boot.autostart': 'false',
    [POD_KEY]: `${sandbox.config.namespace}/${sandbox.config.name}`,
    [CONTAINER_KEY]: config.name,
    // To the engine, "privileged" only means that it creates no user namespace.
    'security.privileged': String(!isUnprivilegedSystem(container)),
    // Nesting exposes an unmasked /proc and /sys, which is safe only in a user namespace.
    ...((features.nesting || !system) && { 'security.nesting': String(system) }),
    ...(system
      ? {
          ...cloudInitSettings(sandbox, container, cloudInitId),
          ...cpuLimitSettings(config.resources),
          ...(sandbox.config.idMap && isolatedIdMapSettings(sandbox.config.idMap)),
        }
      : { [engine.kind === 'lxd' ? 'security.devlxd' : 'security.guestapi']: 'false' }),
  };
  const attempt = { uid: sandbox.config.uid, container: config.name, attempt: config.attempt ?? 0 };
  const seed = rootKind === 'instance' ? await findSeed(context.paths, attempt) : undefined;
  // The copy then inherits the seed's meta-data, with the ID that cloud-init has seen, which may be an earlier Pod's.
  if (seed) delete settings[META_DATA_KEY];
  const mayStartDirectly = !system && !engineDevices;
  const source = seed
    ? { type: 'copy', source: seed.instance }
    : usesRoot
      ? { type: 'image', fingerprint: image.fingerprint }
      : await emptySource(context, engine, mayStartDirectly);
  return {
    instance: { name: container.instance, source, profiles: features.profiles, config: settings, devices },
    engineDevices,
  };
}

/** Returns the settings that an image's templates can read when the engine renders them for this container. */
export async function templateSettings(
  context: Context,
  sandbox: SandboxRecord,
  container: ContainerRecord,
): Promise<Settings> {
  const features = await resolveContainerFeatures(context, sandbox.config, container.config.name);
  const profiles = await context.instances.profiles(features.profiles);
  const inherited = profiles
    .flatMap(({ config }) => Object.entries(config))
    .filter(([key]) => /^(user|cloud-init)\./.test(key));
  return { ...Object.fromEntries(inherited), ...cloudInitSettings(sandbox, container) };
}

/** Returns the source of an instance whose root is unused. LXD needs an image, unless the start is direct. */
async function emptySource(context: Context, engine: Installation, mayStartDirectly: boolean): Promise<Settings> {
  if (engine.kind === 'incus') return { type: 'none' };
  const probe = mayStartDirectly ? await readDirectStartProbe(context.paths, engine) : undefined;
  if (probe && !probe.obstacle) return { type: 'none' };
  return { type: 'image', fingerprint: await ensureEmptyImage(context.engine, context.paths) };
}

/**
 * Disables the profiles' NICs, because the sandbox has the cards. A root that is used goes where a profile says, or else
 * on the default pool. An unused one stays off the user's pools.
 */
async function planDevices(context: Context, names: readonly string[], usesRoot: boolean): Promise<DevicePlan> {
  const profiles = await context.instances.profiles(names);
  const inherited = profiles.flatMap((profile) => Object.entries(profile.devices));
  const nics = inherited.filter(([, device]) => device.type === 'nic');
  const roots = inherited.filter(([, device]) => device.type === 'disk' && device.path === '/');
  const devices: Record<string, Settings> = Object.fromEntries(nics.map(([name]) => [name, { type: 'none' }]));
  if (!usesRoot || roots.length === 0) {
    // A project that limits its disk space demands a size.
    const [name, { size }] = roots.at(-1) ?? ['root', {}];
    const pool = await (usesRoot ? context.instances.pool() : context.instances.poolForUnusedRoot());
    devices[name] = { type: 'disk', path: '/', pool, ...(size && { size }) };
  }
  const keys = profiles.flatMap(({ config }) => Object.keys(config));
  const configured = keys.some((key) => !/^(user|cloud-init|boot)\./.test(key));
  return { devices, engineDevices: configured || inherited.length > nics.length + roots.length };
}

function cloudInitSettings(sandbox: SandboxRecord, { config }: ContainerRecord, knownId?: string): Settings {
  const env = new Map(config.env?.map(({ name, value }) => [name, value]));
  const userData = env.get('user-data');
  // cloud-init runs once for each instance ID, so it doesn't run again on a kept root.
  const identity = {
    'instance-id': knownId ?? `${sandbox.config.uid}-${config.name}`,
    'local-hostname': getHostname(sandbox.config),
  };
  const metaData = Object.entries(identity).map(([key, value]) => `${key}: ${JSON.stringify(value)}\n`);
  // The Pod's network is already configured when the system boots.
  const network = env.get('network-config') ?? 'config: disabled\n';
  // Older images read the `user.` keys, and newer ones prefer the `cloud-init.` keys.
  return {
    [META_DATA_KEY]: metaData.join('') + (env.get('meta-data') ?? ''),
    'user.network-config': network,
    'cloud-init.network-config': network,
    ...(userData && { 'user.user-data': userData, 'cloud-init.user-data': userData }),
  };
}

function isolatedIdMapSettings({ uids, gids }: IdMap): Settings {
  const [range] = uids;
  if (!range || range.containerId !== 0 || uids.length > 1 || JSON.stringify(uids) !== JSON.stringify(gids)) {
    const message = 'a system container needs one range of IDs from 0, the same for users and groups';
    throw new LxpodError('unsupported', message);
  }
  return {
    'security.idmap.isolated': 'true',
    'security.idmap.base': String(range.hostId),
    'security.idmap.size': String(range.length),
  };
}
