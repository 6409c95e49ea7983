// The fields of a RedisEnterpriseCluster that have an effect. schema.ts has all of them.
import type { V1Condition } from '@kubernetes/client-node';
import type { JsonNumber } from '../../../base/json.ts';
import type { Container, PodSpec, Volume } from '../../../kube/types/core.ts';
import type { KubeObject, Part, Wire } from '../../../kube/types/meta.ts';

type StringMap = Record<string, string>;
type Quantities = Record<string, string | number>;

export interface Resources {
  limits?: Quantities;
  requests?: Quantities;
  claims?: { name: string }[];
}

export interface ImageSpec {
  repository?: string;
  versionTag?: string;
  digestHash?: string;
  imagePullPolicy?: string;
}

export interface RedisSpec {
  nodes: number;
  antiAffinityAdditionalTopologyKeys?: string[];
  bootstrapperImageSpec?: ImageSpec;
  bootstrapperResources?: Resources;
  certificates?: { proxyCertificateSecretName?: string };
  clusterCredentialSecretName?: string;
  clusterCredentialSecretType?: 'vault' | 'kubernetes';
  clusterRecovery?: boolean;
  containerTimezone?: { propagateHost?: object; timezoneName?: string };
  createServiceAccount?: boolean;
  dataInternodeEncryption?: boolean;
  encryptPkeys?: boolean;
  enforceIPv4?: boolean;
  extraEnvVars?: Container['env'];
  extraLabels?: StringMap;
  hostAliases?: PodSpec['hostAliases'];
  ingressOrRouteSpec?: {
    method: 'openShiftRoute' | 'ingress' | 'istio';
    dbFqdnSuffix: string;
    ingressAnnotations?: StringMap;
  };
  nodeSelector?: StringMap;
  persistentSpec?: {
    enabled?: boolean;
    enablePersistentVolumeResize?: boolean;
    storageClassName?: string;
    volumeSize?: string | number;
  };
  podAnnotations?: StringMap;
  podAntiAffinity?: Part<PodSpec['affinity'], 'podAntiAffinity'>;
  podStartingPolicy?: { enabled: boolean; startingThresholdSeconds: number };
  podTolerations?: PodSpec['tolerations'];
  priorityClassName?: string;
  pullSecrets?: PodSpec['imagePullSecrets'];
  rackAwarenessNodeLabel?: string;
  redisEnterpriseAdditionalPodSpecAttributes?: Omit<PodSpec, 'containers' | 'resourceClaims'> & {
    resourceClaims?: (Part<PodSpec, 'resourceClaims'> & { source?: object })[];
  };
  redisEnterpriseImageSpec?: ImageSpec;
  redisEnterpriseIPFamily?: 'IPv4' | 'IPv6';
  redisEnterpriseNodeResources?: Resources;
  redisEnterprisePodAnnotations?: StringMap;
  redisEnterpriseTerminationGracePeriodSeconds?: JsonNumber;
  redisEnterpriseVolumeMounts?: Container['volumeMounts'];
  securityContext?: { readOnlyRootFilesystemPolicy?: { enabled: boolean } };
  serviceAccountName?: string;
  services?: { apiService?: { type?: string }; servicesAnnotations?: StringMap };
  servicesRiggerSpec?: { databaseServiceType?: string; serviceNaming?: 'bdb_name' | 'redis-port' };
  sideContainersSpec?: Container[];
  slaveHA?: { slaveHAGracePeriod: number };
  upgradeSpec?: { autoUpgradeRedisEnterprise: boolean };
  username?: string;
  volumes?: Volume[];
}

export type RedisState =
  | 'PendingCreation'
  | 'BootstrappingFirstPod'
  | 'Initializing'
  | 'Running'
  | 'RunningRollingUpdate'
  | 'Upgrade'
  | 'InvalidUpgrade'
  | 'RecoveryReset'
  | 'RecoveringFirstPod'
  | 'ClusterRecreating'
  | 'Invalid'
  | 'Error'
  | 'Deleting';

export interface IgnoredField {
  field: string;
  reason: string;
}

export interface RedisStatus {
  state?: RedisState;
  specStatus?: 'Valid' | 'Invalid';
  bundledDatabaseVersions?: { dbType: string; version: string }[];
  certificatesStatus?: { generation?: number; updateStatus?: 'InProgress' | 'Completed' };
  persistenceStatus?: { status: 'Provisioning' | 'Provisioned' | 'Resizing' | 'ResizeFailed'; succeeded: string };
  ingressOrRouteMethodStatus?: string;
  redisEnterpriseIPFamily?: string;
  message?: string;
  primary?: string;
  recoveryStartTime?: string;
  version?: string;
  observedGeneration?: number;
  ignoredFields?: IgnoredField[];
  conditions?: Omit<Wire<V1Condition>, 'message'>[];
}

export interface RedisCluster extends KubeObject {
  spec: RedisSpec;
  status?: RedisStatus;
}
