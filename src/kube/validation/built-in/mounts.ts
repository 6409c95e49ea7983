import type { Field } from '../../machinery/field.ts';
import { descendingPath, noBacksteps } from '../../machinery/formats.ts';
import type { Container, PodSpec, Volume } from '../../types/core.ts';
import type { Part } from '../../types/meta.ts';

/** A Pod's spec, and its valid volumes by name. */
export interface PodContext {
  spec: PodSpec;
  volumes: ReadonlyMap<string, Volume>;
}

function findVolume(name: Field<string>, { spec, volumes }: PodContext): Volume | undefined {
  const volume = volumes.get(name.value);
  if (volume) return volume;
  const declared = spec.volumes?.map((each) => each.name) ?? [];
  if (declared.includes(name.value)) name.report('NotFound', `Not found: the volume has a fault of its own`);
  else name.notFound('spec.volumes', declared);
  return undefined;
}

export function validateMounts(container: Field<Container>, pod: PodContext): void {
  const mounts = container.list('volumeMounts');
  const devices = container.list('volumeDevices');
  if (mounts.length + devices.length === 0) return;
  const deviceNames = new Set(devices.map(({ value }) => value.name));
  const devicePaths = new Set(devices.map(({ value }) => value.devicePath));
  const mountNames = new Set(mounts.map(({ value }) => value.name));
  const mountPaths = new Set<string>();
  for (const mount of mounts) {
    const [name, path] = [mount.at('name'), mount.at('mountPath')];
    name.require();
    findVolume(name, pod);
    path.require();
    if (mountPaths.has(path.value)) path.invalid('must be unique');
    mountPaths.add(path.value);
    if (deviceNames.has(name.value)) name.invalid('must not already exist in volumeDevices');
    if (devicePaths.has(path.value)) path.invalid('must not already exist as a path in volumeDevices');
    if (mount.value.subPath) mount.get('subPathExpr')?.invalid('subPathExpr and subPath are mutually exclusive');
    validateMountOptions(mount.renamed(''), container.value);
  }

  const [names, paths] = [new Set<string>(), new Set<string>()];
  for (const device of devices) {
    const [name, path] = [device.at('name'), device.at('devicePath')];
    name.require();
    if (names.has(name.value)) name.invalid('must be unique');
    const volume = findVolume(name, pod);
    if (volume && !volume.persistentVolumeClaim && !volume.ephemeral) {
      name.invalid('can only use a persistentVolumeClaim or an ephemeral volume for block mode');
    }
    path.requireMatch(noBacksteps);
    if (paths.has(path.value)) path.invalid('must be unique');
    if (mountNames.has(name.value)) name.invalid('must not already exist in volumeMounts');
    if (mountPaths.has(path.value)) path.invalid('must not already exist as a path in volumeMounts');
    names.add(name.value);
    paths.add(path.value);
  }
  if (pod.spec.hostUsers === false) container.get('volumeDevices')?.forbidden('when `hostUsers` is false');
}

function validateMountOptions(mount: Field<Part<Container, 'volumeMounts'>>, container: Container): void {
  mount.get('subPath')?.match(descendingPath);
  mount.get('subPathExpr')?.match(descendingPath);
  const propagation = mount.get('mountPropagation');
  propagation?.oneOf(['Bidirectional', 'HostToContainer', 'None']);
  if (propagation?.value === 'Bidirectional' && !container.securityContext?.privileged) {
    propagation.forbidden('Bidirectional mount propagation is available only to privileged containers');
  }
  const recursive = mount.get('recursiveReadOnly');
  if (!recursive?.oneOf(['Disabled', 'Enabled', 'IfPossible']) || recursive.value === 'Disabled') return;
  if (!mount.value.readOnly) recursive.forbidden('may only be specified when readOnly is true');
  if (propagation && propagation.value !== 'None') {
    recursive.forbidden('may only be specified when mountPropagation is None or not specified');
  }
}
