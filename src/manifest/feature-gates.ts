import type { Field } from './field.ts';
import type { KubeObject, PersistentVolumeClaim, PodSpec, StatefulSet } from './kinds.ts';
import { podTemplateOf } from './pod-template.ts';
import { allContainers } from './rules/containers.ts';
import type { Warn } from './warnings/warn.ts';

type Drop = <T>(holder: Field<T>, key: keyof NonNullable<T> & string, gate: string) => void;

/**
 * Treats a decoded object as a server with the default feature gates does: it drops the fields behind
 * gates that are off, and refuses a few. lxpod itself implements most of them, so only `check` does this.
 */
export function applyStockGates(object: Field<KubeObject>, warn: Warn): void {
  const drop: Drop = (holder, key, gate) => {
    const field = holder.get(key);
    if (!field) return;
    warn(field, { rule: 'FeatureGate', message: `a cluster drops this field unless its ${gate} feature gate is on` });
    Reflect.deleteProperty(holder.value as object, key);
  };
  podTemplateOf(object)?.when('spec', (spec) => applyToPod(spec, drop));
  const { apiVersion, kind } = object.value;
  if (apiVersion === 'apps/v1' && kind === 'StatefulSet') {
    const update = (object as Field<StatefulSet>).at('spec').at('updateStrategy').at('rollingUpdate');
    drop(update, 'maxUnavailable', 'MaxUnavailableStatefulSet');
  } else if (apiVersion === 'v1' && kind === 'PersistentVolumeClaim') {
    const spec = (object as Field<PersistentVolumeClaim>).at('spec');
    if (spec.value?.dataSourceRef?.namespace) drop(spec, 'dataSourceRef', 'CrossNamespaceVolumeDataSource');
  }
}

function applyToPod(spec: Field<PodSpec>, drop: Drop): void {
  drop(spec, 'hostnameOverride', 'HostnameOverride');
  for (const volume of spec.list('volumes')) {
    drop(volume, 'image', 'ImageVolume');
    for (const source of volume.at('projected').list('sources')) {
      drop(source, 'clusterTrustBundle', 'ClusterTrustBundleProjection');
      drop(source, 'podCertificate', 'PodCertificateRequest');
    }
  }
  for (const container of allContainers(spec)) {
    drop(container, 'restartPolicyRules', 'ContainerRestartRules');
    container.when('lifecycle', (lifecycle) => {
      const { stopSignal } = lifecycle.value;
      drop(lifecycle, 'stopSignal', 'ContainerStopSignals');
      if (stopSignal !== undefined && Object.keys(lifecycle.value).length === 0) delete container.value.lifecycle;
    });
    for (const variable of container.list('env'))
      variable.when('valueFrom', (source) => drop(source, 'fileKeyRef', 'EnvFiles'));
  }
  const unless = 'unless the ContainerRestartRules feature gate is on';
  for (const container of spec.list('containers')) {
    container.get('restartPolicy')?.forbidden(`may not be set for non-init containers, ${unless}`);
  }
  for (const container of spec.list('initContainers')) {
    const policy = container.at('restartPolicy');
    if (policy.value === 'Never' || policy.value === 'OnFailure') {
      policy.report('NotSupported', `Unsupported value: "${policy.value}": must be "Always", ${unless}`);
    }
  }
}
