// In some fields the API server takes '', 0 or false for "not set", and in others it keeps them.
// OpenAPI doesn't say which. Most texts are of the first sort and most numbers and booleans of
// the second, so these are the exceptions, by field name or by `Type.field`.

const names = (text: string): Set<string> => new Set(text.trim().split(/\s+/));

const EMPTY_STRINGS_KEPT = names(`
  apiGroup appProtocol cachingMode completionMode endpointsNamespace fsGroupChangePolicy gmsaCredentialSpec
  gmsaCredentialSpecName hostnameOverride ingressClassName initiatorName internalTrafficPolicy ipFamilyPolicy
  loadBalancerClass localhostProfile managedBy mountPropagation nodeAffinityPolicy nodeTaintsPolicy
  podReplacementPolicy preemptionPolicy procMount recursiveReadOnly resourceClaimName resourceClaimTemplateName
  runAsUserName runtimeClassName seLinuxChangePolicy secretNamespace stopSignal succeededIndexes
  supplementalGroupsPolicy timeZone trafficDistribution volumeAttributesClassName volumeMode
  AzureDiskVolumeSource.fsType AzureDiskVolumeSource.kind CSIVolumeSource.fsType Container.restartPolicy
  EphemeralContainer.restartPolicy GRPCAction.service HostPathVolumeSource.type LocalVolumeSource.fsType
  NetworkPolicyPort.protocol PersistentVolumeClaimSpec.storageClassName PodDNSConfigOption.value
  PodFailurePolicyOnExitCodesRequirement.containerName TypedObjectReference.namespace
`);

const ZEROS_DROPPED = names(`
  chapAuthDiscovery chapAuthSession failureThreshold generation healthCheckNodePort hostIPC hostNetwork hostPID
  hostPort initialDelaySeconds minReadySeconds nodePort number paused periodSeconds publishNotReadyAddresses
  readOnly sslEnabled stdin stdinOnce successThreshold tty unschedulable
  AWSElasticBlockStoreVolumeSource.partition GCEPersistentDiskVolumeSource.partition Probe.timeoutSeconds
`);

const ZEROS_KEPT = names('AzureDiskVolumeSource.readOnly CSIVolumeSource.readOnly');

/** The groups that these lists cover. In the others, every value stays as it was written. */
const GROUPS = names('apps batch core meta networking');

export function hasZeroValueRules(owner: string): boolean {
  return GROUPS.has(owner.split('.')[0] ?? '');
}

export function dropsZero(owner: string, key: string, type: string | undefined): boolean {
  if (!hasZeroValueRules(owner)) return false;
  const [, name] = owner.split('.');
  const listed = (list: Set<string>): boolean => list.has(key) || list.has(`${name}.${key}`);
  return type === 'string' ? !listed(EMPTY_STRINGS_KEPT) : listed(ZEROS_DROPPED) && !listed(ZEROS_KEPT);
}
