// Where Terraform's Pod is not simply Kubernetes' Pod in snake case. All else follows from Kubernetes' schema.
// Names, types and spellings are those of HashiCorp's provider, so that its configurations work unchanged.

export interface Override {
  /** In place of the field's name in snake case, which for a list of blocks is also made singular. */
  readonly name?: string;
  /** The only fields of this object that Terraform has. */
  readonly only?: readonly string[];
  /** Terraform has no such field; or only data sources have it. */
  readonly absent?: 'everywhere' | 'from-resources';
  /** Attributes, or blocks with their attributes, that HashiCorp's schema has in this object although no Pod does. */
  readonly extras?: Readonly<Record<string, readonly string[] | 'string'>>;

  /** Held as text: a file's mode, an integer, or the `ip` of each item. */
  readonly encoding?: 'octal' | 'digits' | 'addresses';
  readonly isSet?: true;
  /** Only the server writes it. */
  readonly isComputed?: true;
  /** Its default depends on other values. */
  readonly isDerived?: true;
  /** No rule for another field looks at its value. */
  readonly isIndependent?: true;
  /** A Pod may change it while it runs. */
  readonly isMutable?: true;

  /** Sent where the configuration has no value, although Kubernetes demands one. */
  readonly preset?: string | number;
  /** What Kubernetes does where it isn't set. A resource shows this, and going from one to the other is no change. */
  readonly implied?: string | number | boolean;
  /** What a data source shows where it isn't set, in place of the type's zero. */
  readonly dataSourceDefault?: string;
  /** Whether '' or 0 means "not set". Unless this says otherwise, '' does and 0 doesn't. */
  readonly zeroIsUnset?: boolean;
  /** An empty object here asks for nothing. One that is `hidden` isn't shown either; one that is `always` is, by data sources. */
  readonly ifEmpty?: 'idle' | 'hidden' | 'always';
}

const [isSet, isComputed, isDerived, isIndependent, isMutable] = [true, true, true, true, true] as const;
const EXTRA_NAMESPACE: Override = { extras: { namespace: 'string' } };

/** By `Type.field`, or by `field` for every type. Both apply. */
export const OVERRIDES: Readonly<Record<string, Override>> = {
  'Pod.metadata': {
    only: ['name', 'generateName', 'namespace', 'labels', 'annotations', 'generation', 'resourceVersion', 'uid'],
  },
  'ObjectMeta.name': { isIndependent },
  'ObjectMeta.namespace': { implied: 'default', isIndependent },
  'ObjectMeta.labels': { isIndependent, isMutable },
  'ObjectMeta.annotations': { isIndependent, isMutable },
  'ObjectMeta.generation': { isComputed },
  'ObjectMeta.resourceVersion': { isComputed },
  'ObjectMeta.uid': { isComputed },

  'PodSpec.activeDeadlineSeconds': { zeroIsUnset: true, isMutable },
  'PodSpec.affinity': { ifEmpty: 'idle' },
  'PodSpec.dnsConfig': { ifEmpty: 'hidden' },
  'PodSpec.ephemeralContainers': { absent: 'from-resources' },
  'PodSpec.hostAliases': { name: 'host_aliases' },
  'PodSpec.hostUsers': { implied: true },
  'PodSpec.imagePullSecrets': { name: 'image_pull_secrets' },
  'PodSpec.preemptionPolicy': { implied: 'PreemptLowerPriority' },
  'PodSpec.priority': { implied: 0 },
  'PodSpec.resources': { ifEmpty: 'hidden' },
  'PodSpec.schedulingGates': { isMutable },
  'PodSpec.securityContext': { ifEmpty: 'hidden' },
  'PodSpec.serviceAccount': { absent: 'everywhere' },
  'PodSpec.serviceAccountName': { implied: 'default', isIndependent },
  'PodSpec.setHostnameAsFQDN': { implied: false },
  'PodSpec.shareProcessNamespace': { implied: false },
  'PodSpec.tolerations': { isMutable },
  'PodSpec.volumes': { extras: { local: ['path'] } },

  // Containers
  args: { isIndependent },
  command: { isIndependent },
  resources: { ifEmpty: 'always' },
  'Container.image': { isIndependent, isMutable },
  'Container.imagePullPolicy': { isDerived },
  'Container.lifecycle': { ifEmpty: 'idle' },
  'Container.securityContext': { ifEmpty: 'idle' },
  'ContainerPort.hostPort': { isDerived },
  'EnvVar.value': { isIndependent },
  'HTTPHeader.value': { preset: '' },
  'Probe.terminationGracePeriodSeconds': { zeroIsUnset: true },
  'ResourceFieldSelector.divisor': { implied: '1', dataSourceDefault: '0' },
  'ResourceRequirements.limits': { isDerived, isMutable },
  'ResourceRequirements.requests': { isDerived, isMutable },
  'VolumeMount.mountPropagation': { implied: 'None', dataSourceDefault: 'None' },

  // Security
  fsGroup: { encoding: 'digits' },
  runAsGroup: { encoding: 'digits' },
  runAsUser: { encoding: 'digits' },
  runAsUserName: { name: 'run_as_username' },
  'PodSecurityContext.runAsNonRoot': { implied: false },
  'PodSecurityContext.supplementalGroups': { isSet },
  'SeccompProfile.type': { preset: 'Unconfined' },
  'SecurityContext.allowPrivilegeEscalation': { implied: true },
  'SecurityContext.capabilities': { ifEmpty: 'idle' },
  'SecurityContext.privileged': { implied: false },
  'SecurityContext.readOnlyRootFilesystem': { implied: false },
  'WindowsSecurityContextOptions.hostProcess': { implied: false },

  // Scheduling
  matchExpressions: { name: 'match_expressions' },
  matchFields: { name: 'match_fields' },
  matchLabelKeys: { isSet },
  mismatchLabelKeys: { isSet },
  values: { isSet },
  'PodAffinityTerm.namespaces': { isSet },
  'Toleration.operator': { implied: 'Equal' },
  'Toleration.tolerationSeconds': { encoding: 'digits', isMutable },
  'TopologySpreadConstraint.maxSkew': { preset: 1 },
  'TopologySpreadConstraint.minDomains': { zeroIsUnset: true },
  'TopologySpreadConstraint.whenUnsatisfiable': { preset: 'DoNotSchedule' },

  // Volumes
  defaultMode: { encoding: 'octal' },
  items: { name: 'items' },
  mode: { encoding: 'octal' },
  monitors: { isSet },
  optional: { implied: false },
  'AzureDiskVolumeSource.diskURI': { name: 'data_disk_uri' },
  'CephFSVolumeSource.secretRef': EXTRA_NAMESPACE,
  'CSIVolumeSource.readOnly': { implied: false },
  'FCVolumeSource.targetWWNs': { isSet },
  'FlexVolumeSource.secretRef': EXTRA_NAMESPACE,
  'GlusterfsVolumeSource.endpoints': { name: 'endpoints_name' },
  'ImageVolumeSource.pullPolicy': { isDerived },
  'ISCSIVolumeSource.lun': { preset: 0 },
  'PersistentVolumeClaimSpec.accessModes': { isSet },
  'PersistentVolumeClaimSpec.storageClassName': { zeroIsUnset: false },
  'PersistentVolumeClaimTemplate.metadata': { only: ['labels', 'annotations'], ifEmpty: 'hidden' },
  'ProjectedVolumeSource.sources': { name: 'sources' },
  'RBDVolumeSource.image': { name: 'rbd_image' },
  'RBDVolumeSource.monitors': { name: 'ceph_monitors' },
  'RBDVolumeSource.pool': { name: 'rbd_pool' },
  'RBDVolumeSource.secretRef': EXTRA_NAMESPACE,
  'RBDVolumeSource.user': { name: 'rados_user' },
  'Volume.azureFile': { extras: { secret_namespace: 'string' } },
  'Volume.cephfs': { name: 'ceph_fs' },

  // The status, whose fields stand beside `spec` in a data source
  'Pod.status': {
    absent: 'from-resources',
    // prettier-ignore
    only: [
      'phase', 'reason', 'message', 'qosClass', 'startTime', 'podIP', 'podIPs', 'hostIP', 'hostIPs', 'conditions',
      'containerStatuses', 'initContainerStatuses', 'ephemeralContainerStatuses',
    ],
  },
  'PodStatus.phase': { name: 'status' },
  'PodStatus.podIPs': { name: 'pod_ips', encoding: 'addresses' },
  'PodStatus.hostIPs': { name: 'host_ips', encoding: 'addresses' },
  'PodStatus.conditions': { name: 'conditions' },
  'PodStatus.containerStatuses': { name: 'container_statuses' },
  'PodStatus.initContainerStatuses': { name: 'init_container_statuses' },
  'PodStatus.ephemeralContainerStatuses': { name: 'ephemeral_container_statuses' },
};
