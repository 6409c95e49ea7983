import type { Field, PathSegment, Warn } from '../machinery/field.ts';
import { allContainers, getPodTemplate } from '../machinery/pod.ts';
import type { StatefulSet } from '../types/apps.ts';
import type { Autoscaler } from '../types/autoscaling.ts';
import type { PersistentVolumeClaim, PodSpec } from '../types/core.ts';
import type { KubeObject } from '../types/meta.ts';

type Drop = <T>(parent: Field<T>, key: keyof NonNullable<T> & string, gate: string) => void;

/**
 * Drops and warns about the fields whose feature gates are off by default, which a cluster drops silently. lxpod
 * implements most of them, so its own API doesn't call this. Returns the paths of the list items that a cluster would
 * also drop. Those stay in the object, so that later items keep their indexes.
 */
export function dropDisabledFields(object: Field<KubeObject>, warn: Warn): PathSegment[][] {
  const drop: Drop = (parent, key, gate) => {
    const field = parent.get(key);
    if (!field) return;
    warn(field, 'FeatureGate', `a cluster drops this unless its ${gate} feature gate is on`);
    Reflect.deleteProperty(parent.value as object, key);
  };
  const { apiVersion, kind } = object.value;
  if (apiVersion === 'apps/v1' && kind === 'StatefulSet') {
    const update = (object as Field<StatefulSet>).at('spec').at('updateStrategy').at('rollingUpdate');
    drop(update, 'maxUnavailable', 'MaxUnavailableStatefulSet');
  } else if (apiVersion === 'autoscaling/v2') {
    const behavior = (object as Field<Autoscaler>).at('spec').at('behavior');
    for (const key of ['scaleUp', 'scaleDown'] as const)
      drop(behavior.at(key), 'tolerance', 'HPAConfigurableTolerance');
  } else if (apiVersion === 'v1' && kind === 'PersistentVolumeClaim') {
    const spec = (object as Field<PersistentVolumeClaim>).at('spec');
    if (spec.value?.dataSourceRef?.namespace) drop(spec, 'dataSourceRef', 'CrossNamespaceVolumeDataSource');
  }
  const spec = getPodTemplate(object)?.get('spec');
  if (!spec) return [];
  dropDisabledPodFields(spec, drop);
  return dropImageVolumes(spec, drop);
}

function dropDisabledPodFields(spec: Field<PodSpec>, drop: Drop): void {
  drop(spec, 'hostnameOverride', 'HostnameOverride');
  for (const volume of spec.list('volumes')) {
    for (const source of volume.at('projected').list('sources')) {
      drop(source, 'clusterTrustBundle', 'ClusterTrustBundleProjection');
      drop(source, 'podCertificate', 'PodCertificateRequest');
    }
  }
  for (const container of allContainers(spec)) {
    const { lifecycle, restartPolicy } = container.value;
    drop(container, 'restartPolicyRules', 'ContainerRestartRules');
    const sidecar = restartPolicy === 'Always' && spec.value.initContainers?.includes(container.value);
    if (!sidecar) drop(container, 'restartPolicy', 'ContainerRestartRules');
    if (lifecycle?.stopSignal !== undefined) {
      drop(container.at('lifecycle'), 'stopSignal', 'ContainerStopSignals');
      if (Object.keys(lifecycle).length === 0) delete container.value.lifecycle;
    }
    for (const variable of container.list('env')) {
      variable.when('valueFrom', (source) => drop(source, 'fileKeyRef', 'EnvFiles'));
    }
  }
}

function dropImageVolumes(spec: Field<PodSpec>, drop: Drop): PathSegment[][] {
  const volumes = spec.list('volumes').filter(({ value }) => value.image);
  if (volumes.length === 0) return [];
  for (const volume of volumes) drop(volume, 'image', 'ImageVolume');
  const names = new Set(volumes.map(({ value }) => value.name));
  const mounts = allContainers(spec).flatMap((container) => container.list('volumeMounts'));
  return [...volumes, ...mounts.filter(({ value }) => names.has(value.name))].map(({ path }) => path);
}
