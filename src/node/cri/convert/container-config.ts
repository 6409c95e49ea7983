import { LxpodError } from '../../../base/errors.ts';
import type { ContainerConfig, Mount, SandboxConfig } from '../../../runtime/config.ts';
import type { ContainerConfig as ConfigMessage, Mount as MountMessage } from '../api/api.gen.ts';
import { toPidNamespace, sameIdMap } from './namespaces.ts';
import { toResources } from './resources.ts';
import { rejectWindows } from './sandbox-config.ts';
import { toSecurity } from './security.ts';
import { fromEnum, required, STOP_SIGNALS, toInteger } from './values.ts';

const PROPAGATIONS = ['private', 'host-to-container', 'bidirectional'] as const;

/** Validates the config in a CreateContainer request, and converts it to the runtime's. */
export function toContainerConfig(config: ConfigMessage, sandbox: SandboxConfig): ContainerConfig {
  const { resources, securityContext } = config.linux ?? {};
  rejectWindows(config.windows);
  const [cdi] = config.cdiDevices;
  if (cdi) {
    throw new LxpodError('unsupported', `the CDI device ${cdi.name} cannot be added: lxpod doesn't read CDI files`, {
      hint: "Put the device in one of the engine's profiles, and name that in the annotation lxpod.io/profiles.",
    });
  }
  return {
    name: required('config.metadata.name', config.metadata?.name),
    attempt: config.metadata?.attempt,
    labels: config.labels,
    annotations: config.annotations,
    image: required('config.image.image', config.image?.image),
    imageName: config.image?.userSpecifiedImage || undefined,
    // Protobuf can't distinguish an empty list from an absent one. Both mean that the image's default applies.
    command: config.command.length > 0 ? config.command : undefined,
    args: config.args.length > 0 ? config.args : undefined,
    workingDir: config.workingDir || undefined,
    env: config.envs.map(({ key, value }) => ({ name: key, value })),
    mounts: config.mounts.map((mount) => toMount(mount, sandbox)),
    devices: config.devices.map((device) => ({
      source: required('devices.host_path', device.hostPath),
      target: device.containerPath || device.hostPath,
      permissions: device.permissions || 'rwm',
    })),
    logPath: config.logPath || undefined,
    stdin: config.stdin,
    stdinOnce: config.stdinOnce,
    tty: config.tty,
    stopSignal: fromEnum('stop_signal', config.stopSignal, STOP_SIGNALS) || undefined,
    resources: resources && {
      ...toResources(resources),
      oomScoreAdj: toInteger('resources.oom_score_adj', resources.oomScoreAdj, -1000, 1000),
    },
    security: securityContext && toSecurity(securityContext),
    pid: toPidNamespace(securityContext?.namespaceOptions, sandbox),
  };
}

function toMount(mount: MountMessage, sandbox: SandboxConfig): Mount {
  const target = required('mounts.container_path', mount.containerPath);
  const invalid = (reason: string): LxpodError => new LxpodError('invalid', `the mount at ${target} ${reason}`);
  const image = mount.image?.image;
  const propagation = fromEnum('mounts.propagation', mount.propagation, PROPAGATIONS);
  const idMapped = mount.uidMappings.length + mount.gidMappings.length > 0;
  if (Boolean(image) === Boolean(mount.hostPath)) throw invalid('needs either a host path or an image');
  if (mount.imageSubPath && !image) throw invalid('has an image_sub_path but no image');
  if (mount.recursiveReadOnly && !(mount.readonly && propagation === 'private')) {
    throw invalid('can be recursively read-only only if it is read-only and private');
  }
  if (idMapped && !sameIdMap({ uids: mount.uidMappings, gids: mount.gidMappings }, sandbox.idMap)) {
    throw invalid("has other ID mappings than the Pod's user namespace");
  }
  return {
    source: image ? { image } : mount.hostPath,
    subPath: mount.imageSubPath || undefined,
    target,
    readOnly: mount.readonly,
    recursiveReadOnly: mount.recursiveReadOnly,
    propagation,
    idMapped,
  };
}
