// Turns a container into the engine's description of an instance.
import { LxpodError } from '../../base/errors.ts';
import { oomCounterOf } from '../cgroups/usage.ts';
import type { IdMap } from '../config.ts';
import { keepsEngineAppArmor } from '../confinement/confinement.ts';
import type { Context } from '../context.ts';
import type { Image } from '../image/types.ts';
import { ensureEmptyImage } from '../instance/empty-image.ts';
import { extrasFor } from '../instance/extras.ts';
import type { Installation } from '../instance/installation.ts';
import type { Devices, NewInstance, Settings } from '../instance/instances.ts';
import { rawLxc } from '../instance/lxc-config.ts';
import { findSeed } from '../instance/seed.ts';
import { directStartVerdict } from '../instance/start.ts';
import type { ContainerRecord, SandboxRecord } from '../records.ts';
import { rootKindOf } from '../root/keep.ts';
import { hostnameOf } from '../sandbox/files.ts';
import { givenDevices, ruleOf } from './devices.ts';
import { isUnprivilegedSystem, joinsOf } from './namespaces.ts';
import { placesOf } from './places.ts';
import { signalNumber } from './signals.ts';

export interface Plan {
  readonly instance: NewInstance;
  /** Whether the engine has a part in its start, for a profile's sake. */
  readonly engineDevices: boolean;
}

export async function planInstance(
  context: Context,
  sandbox: SandboxRecord,
  container: ContainerRecord,
  { image, cloudInitId }: { image: Image; cloudInitId?: string },
): Promise<Plan> {
  const { config, command, cgroups } = container;
  const { security = {} } = config;
  const system = image.kind === 'system';
  const rootKind = rootKindOf(container);
  const extras = extrasFor(context, sandbox.config);
  const engine = await context.instances.installation();
  const { devices, engineDevices } = await devicesFrom(context, extras.profiles);
  const places = placesOf(context, container.id);
  const counter = oomCounterOf(context.cgroups, cgroups.inner);

  const raw = rawLxc({
    name: container.instance,
    engine,
    nativeProgram: context.spawner.program,
    system,
    privileged: security.privileged ?? false,
    engineDevices,
    engineAppArmor: keepsEngineAppArmor(system, security),
    noNewPrivileges: container.confinement.noNewPrivileges,
    root: system ? places.systemRoot : places.ociRoot,
    rootOnVolume: rootKind === 'volume',
    joins: joinsOf(context, sandbox, container),
    cgroupVersion: context.cgroups.version,
    cgroups,
    deviceRules: (await givenDevices(config.devices)).map(ruleOf),
    oomCounter: counter === undefined ? undefined : { file: counter, copy: places.oomCopy },
    haltSignal: command.stopSignal === undefined ? undefined : signalNumber(command.stopSignal),
  });
  const settings: Record<string, string> = {
    'raw.lxc': raw,
    'boot.autostart': 'false',
    'user.lxpod.pod': `${sandbox.config.namespace}/${sandbox.config.name}`,
    'user.lxpod.container': config.name,
    // To an engine, "privileged" only means that it makes no user namespace.
    'security.privileged': String(!isUnprivilegedSystem(container)),
    // Nesting exposes a whole /proc and /sys, which only a user namespace makes safe.
    ...((extras.nesting || !system) && { 'security.nesting': String(system) }),
    ...(system
      ? {
          ...cloudInitSettings(sandbox, container, cloudInitId),
          ...(sandbox.config.idMap && isolatedUsers(sandbox.config.idMap)),
        }
      : { [engine.kind === 'lxd' ? 'security.devlxd' : 'security.guestapi']: 'false' }),
  };
  const run = { uid: sandbox.config.uid, container: config.name, attempt: config.attempt ?? 0 };
  const seed = rootKind === 'instance' ? await findSeed(context.paths, run) : undefined;
  // A copy inherits this, and with it the ID that cloud-init has seen, which may be that of an earlier Pod.
  if (seed) delete settings['user.meta-data'];
  const source = seed
    ? { type: 'copy', source: seed.instance }
    : image.kind === 'system' && rootKind !== 'volume'
      ? { type: 'image', fingerprint: image.fingerprint }
      : await emptySource(context, engine, { mayStartDirectly: !system && !engineDevices });
  return {
    instance: { name: container.instance, source, profiles: extras.profiles, config: settings, devices },
    engineDevices,
  };
}

/** What an image's templates read when the engine renders them for this container. */
export async function templateSettings(
  context: Context,
  sandbox: SandboxRecord,
  container: ContainerRecord,
): Promise<Settings> {
  const profiles = await Promise.all(
    extrasFor(context, sandbox.config).profiles.map((name) => context.instances.profile(name)),
  );
  const inherited = profiles
    .flatMap(({ config }) => Object.entries(config))
    .filter(([key]) => /^(user|cloud-init)\./.test(key));
  return { ...Object.fromEntries(inherited), ...cloudInitSettings(sandbox, container) };
}

/** For an instance whose own root is not used. */
async function emptySource(
  context: Context,
  engine: Installation,
  { mayStartDirectly }: { mayStartDirectly: boolean },
): Promise<Settings> {
  if (engine.kind === 'incus') return { type: 'none' };
  const verdict = mayStartDirectly ? await directStartVerdict(context.paths, engine) : undefined;
  if (verdict && !verdict.obstacle) return { type: 'none' };
  return { type: 'image', fingerprint: await ensureEmptyImage(context.engine, context.paths) };
}

/** A root disk unless a profile has one, and none of the profiles' network cards: the network is the Pod's. */
async function devicesFrom(
  context: Context,
  names: readonly string[],
): Promise<{ devices: Devices; engineDevices: boolean }> {
  const profiles = await Promise.all(names.map((name) => context.instances.profile(name)));
  const inherited = profiles.flatMap((profile) => Object.entries(profile.devices));
  const cards = inherited.filter(([, device]) => device.type === 'nic');
  const roots = inherited.filter(([, device]) => device.type === 'disk' && device.path === '/');
  const devices: Record<string, Settings> = Object.fromEntries(cards.map(([name]) => [name, { type: 'none' }]));
  if (roots.length === 0) devices.root = { type: 'disk', path: '/', pool: await context.instances.pool() };
  const configured = profiles.some(({ config }) =>
    Object.keys(config).some((key) => !/^(user|cloud-init|boot)\./.test(key)),
  );
  return { devices, engineDevices: configured || inherited.length > cards.length + roots.length };
}

function cloudInitSettings(sandbox: SandboxRecord, { config }: ContainerRecord, knownId?: string): Settings {
  const given = new Map(config.env?.map(({ name, value }) => [name, value]));
  const userData = given.get('user-data');
  // cloud-init runs once for each ID, and so not again on a root that is kept.
  const identity = {
    'instance-id': knownId ?? `${sandbox.config.uid}-${config.name}`,
    'local-hostname': hostnameOf(sandbox.config),
  };
  const metaData = Object.entries(identity).map(([key, value]) => `${key}: ${JSON.stringify(value)}\n`);
  // The Pod's network is ready before the init starts.
  const network = given.get('network-config') ?? 'config: disabled\n';
  // Older images read the `user.` keys, and newer ones prefer the others.
  return {
    'user.meta-data': metaData.join('') + (given.get('meta-data') ?? ''),
    'user.network-config': network,
    'cloud-init.network-config': network,
    ...(userData && { 'user.user-data': userData, 'cloud-init.user-data': userData }),
  };
}

function isolatedUsers({ uids, gids }: IdMap): Settings {
  const [range] = uids;
  if (!range || range.containerId !== 0 || uids.length > 1 || JSON.stringify(uids) !== JSON.stringify(gids)) {
    throw new LxpodError(
      'unsupported',
      'a system container needs one range of IDs from 0, the same for users and groups',
    );
  }
  return {
    'security.idmap.isolated': 'true',
    'security.idmap.base': String(range.hostId),
    'security.idmap.size': String(range.length),
  };
}
