// The cases where Terraform's schema is not simply Kubernetes' Pod schema in snake case. Names, types and encodings
// follow HashiCorp's provider, so that its configurations work unchanged.

export interface Override {
  /** Replaces the default name, which is the field's name in snake case, and singular for a list of blocks. */
  readonly name?: string;
  /** Limits this object to these fields. */
  readonly only?: readonly string[];
  /** Leaves the field out altogether, or keeps it only in data sources. */
  readonly absent?: 'everywhere' | 'from-resources';
  /**
   * Attributes, or blocks with their attributes, that HashiCorp's schema has here although no Pod field matches them.
   */
  readonly extras?: Readonly<Record<string, readonly string[] | 'string'>>;

  /** How the field is held as a string: a file mode, an integer, or the `ip` of each item. */
  readonly encoding?: 'octal' | 'digits' | 'addresses';
  readonly isSet?: true;
  /** Only the API server sets the field. */
  readonly isComputed?: true;
  /** The field's default depends on other fields. */
  readonly isDerived?: true;
  /** No validation rule of another field reads this one, so those rules can run while it is unknown. */
  readonly isIndependent?: true;
  /** The field can be updated on an existing Pod. */
  readonly isMutable?: true;

  /** The value to send if the configuration omits a field that Kubernetes requires. */
  readonly preset?: string | number;
  /** The value that Kubernetes assumes if the field is unset. A resource shows it, and setting it is no change. */
  readonly implied?: string | number | boolean;
  /** What a data source shows if the field is unset, instead of the type's zero value. */
  readonly dataSourceDefault?: string;
  /** Whether the zero value means "unset". By default '' does and 0 doesn't. */
  readonly zeroIsUnset?: boolean;
  /**
   * Set if an empty object means the same as none. `idle` shows the object as the Pod has it, and `hidden` hides it
   * when it is empty. `always` is like `hidden`, except that data sources always show the block.
   */
  readonly ifEmpty?: 'idle' | 'hidden' | 'always';
}

const [isSet, isComputed, isDerived, isIndependent, isMutable] = [true, true, true, true, true] as const;
const EXTRA_NAMESPACE: Override = { extras: { namespace: 'string' } };

/** Keyed by `Type.field`, or by `field` for all types. If both match, they are merged. */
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

  // Status. In a data source, its fields sit beside `spec`.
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
