// The schema of a RedisEnterpriseCluster. Its rules are in CEL, so that a Kubernetes API server applies them too.
import type { Schema, ValidationRule } from '../../../kube/machinery/schema/schema.ts';
import { coreType, listOf, object, QUANTITY, STRING, STRING_MAP } from './core-types.ts';

/** The nodes and the operator log in as this user, so that changing the clients' password can't lock them out. */
export const INTERNAL_USER = 'lxpod-internal';

const BOOLEAN: Schema = { type: 'boolean' };
const INTEGER: Schema = { type: 'integer' };
const INT32: Schema = { ...INTEGER, format: 'int32' };
const INT64: Schema = { ...INTEGER, format: 'int64' };

const oneOf = (...values: string[]): Schema => ({ ...STRING, enum: values });
const between = (minimum: number, maximum: number): Schema => ({ ...INTEGER, minimum, maximum });
const each = (schema: Schema, ...names: string[]): Record<string, Schema> =>
  Object.fromEntries(names.map((name) => [name, schema]));
const allRequired = (properties: Record<string, Schema>): Schema => object(properties, ...Object.keys(properties));
const withRules = (schema: Schema, ...rules: ValidationRule[]): Schema => ({
  ...schema,
  'x-kubernetes-validations': rules,
});

const has = (name: string): string => `has(self.${name})`;
const hasText = (name: string): string => `(has(self.${name}) && size(self.${name}) > 0)`;
const notBoth = (first: string, second: string, message: string, fieldPath?: string): ValidationRule => ({
  rule: `!(${first} && ${second})`,
  message,
  reason: 'FieldValueForbidden',
  ...(fieldPath && { fieldPath }),
});

/** The name plus a StatefulSet's revision hash must fit in a label, and a Service's name starts with a letter. */
const NAME: Schema = { ...STRING, maxLength: 52, pattern: '^[a-z]([-a-z0-9]*[a-z0-9])?$' };

/** Bounded because every Sentinel talks to every other, and the operator polls each node once a second. */
const MAX_NODES = 99;

const IMAGE = withRules(
  object({
    ...each(STRING, 'digestHash', 'repository', 'versionTag'),
    imagePullPolicy: oneOf('Always', 'Never', 'IfNotPresent', ''),
  }),
  {
    rule: `!${hasText('digestHash')} || ${hasText('versionTag')}`,
    message: 'a digestHash needs the tag that it belongs to',
    reason: 'FieldValueRequired',
    fieldPath: '.versionTag',
  },
);

const LDAP_SEARCH = allRequired({
  base: STRING,
  filter: STRING,
  scope: oneOf('BaseObject', 'SingleLevel', 'WholeSubtree'),
});
const ldapQuery = (shortcut: string): Schema =>
  withRules(
    object({ [shortcut]: STRING, query: LDAP_SEARCH }),
    notBoth(hasText(shortcut), has('query'), `${shortcut} and query exclude each other`),
  );
const LDAP = object(
  {
    authenticationQuery: ldapQuery('template'),
    authorizationQuery: ldapQuery('attribute'),
    protocol: oneOf('LDAP', 'LDAPS', 'STARTTLS'),
    servers: listOf(object({ host: STRING, port: INT32 }, 'host')),
    ...each(STRING, 'bindCredentialsSecretName', 'caCertificateSecretName'),
    ...each(INTEGER, 'cacheTTLSeconds', 'directoryTimeoutSeconds'),
    ...each(BOOLEAN, 'enabledForControlPlane', 'enabledForDataPlane'),
  },
  'authenticationQuery',
  'authorizationQuery',
  'protocol',
  'servers',
);

const routing = (hosts: string[], methods: string[]): Schema =>
  object({ ...each(STRING, ...hosts), method: oneOf(...methods), ingressAnnotations: STRING_MAP }, ...hosts, 'method');

const DATABASE_SERVICE_TYPES = withRules(
  { ...STRING, maxLength: 200 },
  {
    rule: "self == '' || self.split(',').all(word, word.trim() in ['cluster_ip', 'headless', 'load_balancer'])",
    message: 'must be a list of cluster_ip, headless and load_balancer, with commas between them',
  },
);

const SPEC_RULES: ValidationRule[] = [
  notBoth(
    hasText('license'),
    hasText('licenseSecretName'),
    'cannot be set together with license',
    '.licenseSecretName',
  ),
  notBoth(
    has('activeActive'),
    has('ingressOrRouteSpec'),
    'cannot be set together with activeActive',
    '.ingressOrRouteSpec',
  ),
  notBoth(
    'has(self.clusterRecovery) && self.clusterRecovery',
    'has(self.persistentSpec) && has(self.persistentSpec.enabled) && !self.persistentSpec.enabled',
    'there is nothing to recover from without persistence',
    '.clusterRecovery',
  ),
];

function specSchema(): Schema {
  const [resources, podSpec, volume] = [coreType('ResourceRequirements'), coreType('PodSpec'), coreType('Volume')];
  const variables = listOf(
    withRules(
      coreType('EnvVar'),
      notBoth(hasText('value'), has('valueFrom'), 'cannot be set together with value', '.valueFrom'),
    ),
  );
  const projected = { ...volume.properties?.['projected'], required: ['sources'] };
  const daemons = [
    'cmServer',
    'crdbCoordinator',
    'crdbWorker',
    'mdnsServer',
    'pdnsServer',
    'saslauthd',
    'statsArchiver',
  ];
  const certificates = ['api', 'cm', 'ldapClient', 'metricsExporter', 'proxy', 'syncer'];
  return object({
    ...each(STRING, 'clusterCredentialSecretName', 'clusterCredentialSecretRole', 'license', 'licenseSecretName'),
    ...each(STRING, 'priorityClassName', 'rackAwarenessNodeLabel', 'serviceAccountName', 'vaultCASecret'),
    ...each(BOOLEAN, 'clusterRecovery', 'createServiceAccount', 'dataInternodeEncryption', 'encryptPkeys'),
    ...each(BOOLEAN, 'enforceIPv4', 'resp3Default'),
    ...each(
      STRING_MAP,
      'extraLabels',
      'nodeSelector',
      'podAnnotations',
      'redisEnterprisePodAnnotations',
      'uiAnnotations',
    ),
    ...each(IMAGE, 'bootstrapperImageSpec', 'redisEnterpriseImageSpec', 'redisEnterpriseServicesRiggerImageSpec'),
    ...each(
      resources,
      'bootstrapperResources',
      'redisEnterpriseNodeResources',
      'redisEnterpriseServicesRiggerResources',
    ),
    activeActive: routing(['apiIngressUrl', 'dbIngressSuffix'], ['openShiftRoute', 'ingress']),
    antiAffinityAdditionalTopologyKeys: listOf(STRING),
    backup: object({ s3: object(each(STRING, 'caCertificateSecretName', 'url')) }),
    certificates: object(each(STRING, ...certificates.map((use) => `${use}CertificateSecretName`))),
    clusterCredentialSecretType: oneOf('vault', 'kubernetes'),
    containerTimezone: withRules(
      object({ propagateHost: { type: 'object' }, timezoneName: STRING }),
      notBoth(has('propagateHost'), hasText('timezoneName'), 'propagateHost and timezoneName exclude each other'),
    ),
    extraEnvVars: variables,
    hostAliases: listOf(coreType('HostAlias')),
    ingressOrRouteSpec: routing(['apiFqdnUrl', 'dbFqdnSuffix'], ['openShiftRoute', 'ingress', 'istio']),
    ldap: LDAP,
    nodes: withRules(
      { ...INT32, default: 3, maximum: MAX_NODES },
      { rule: 'self >= 3 && self % 2 == 1', message: 'must be odd and at least 3' },
    ),
    ocspConfiguration: object({
      ocspFunctionality: BOOLEAN,
      ...each(between(60, 86_400), 'queryFrequency', 'recoveryFrequency'),
      recoveryMaxTries: between(1, 100),
      responseTimeout: between(1, 60),
    }),
    persistentSpec: object({
      ...each(BOOLEAN, 'enabled', 'enablePersistentVolumeResize'),
      storageClassName: STRING,
      volumeSize: QUANTITY,
    }),
    podAntiAffinity: coreType('PodAntiAffinity'),
    podSecurityPolicyName: withRules(STRING, {
      rule: "self == ''",
      message: 'PodSecurityPolicy was removed in Kubernetes 1.25',
      reason: 'FieldValueForbidden',
    }),
    username: withRules(STRING, { rule: `self != '${INTERNAL_USER}'`, message: "is the operator's own user" }),
    podStartingPolicy: allRequired({ enabled: BOOLEAN, startingThresholdSeconds: INT32 }),
    podTolerations: listOf(coreType('Toleration')),
    pullSecrets: listOf(coreType('LocalObjectReference')),
    redisEnterpriseAdditionalPodSpecAttributes: podSpec,
    redisEnterpriseIPFamily: oneOf('IPv4', 'IPv6'),
    redisEnterpriseServicesConfiguration: object(
      each(allRequired({ operatingMode: oneOf('enabled', 'disabled') }), ...daemons),
    ),
    redisEnterpriseTerminationGracePeriodSeconds: INT64,
    redisEnterpriseVolumeMounts: listOf(coreType('VolumeMount')),
    redisOnFlashSpec: object(
      {
        enabled: BOOLEAN,
        storageClassName: STRING,
        bigStoreDriver: oneOf('rocksdb', 'speedb'),
        flashDiskSize: QUANTITY,
        flashStorageEngine: oneOf('rocksdb'),
      },
      'enabled',
      'storageClassName',
    ),
    redisUpgradePolicy: oneOf('major', 'latest'),
    securityContext: object({ readOnlyRootFilesystemPolicy: allRequired({ enabled: BOOLEAN }) }),
    services: object({
      apiService: object({ type: oneOf('ClusterIP', 'NodePort', 'LoadBalancer') }),
      servicesAnnotations: STRING_MAP,
    }),
    servicesRiggerSpec: object({
      databaseServiceType: DATABASE_SERVICE_TYPES,
      extraEnvVars: variables,
      podAnnotations: STRING_MAP,
      serviceNaming: oneOf('bdb_name', 'redis-port'),
      servicesRiggerAdditionalPodSpecAttributes: podSpec,
    }),
    sideContainersSpec: listOf(coreType('Container')),
    slaveHA: allRequired({ slaveHAGracePeriod: INT32 }),
    uiServiceType: oneOf('ClusterIP', 'NodePort', 'LoadBalancer', 'ExternalName'),
    upgradeSpec: allRequired({ autoUpgradeRedisEnterprise: BOOLEAN }),
    volumes: listOf({ ...volume, properties: { ...volume.properties, projected } }),
  });
}

const STATUS = object({
  ...each(STRING, 'ingressOrRouteMethodStatus', 'redisEnterpriseIPFamily', 'specStatus', 'state'),
  bundledDatabaseVersions: listOf(object({ dbType: STRING, version: STRING, major: BOOLEAN }, 'dbType', 'version')),
  certificatesStatus: object({ generation: INT64, updateStatus: STRING }),
  licenseStatus: object({ ...each(STRING, 'activationDate', 'expirationDate', 'licenseState'), shardsLimit: INTEGER }),
  managedAPIs: object({ ldap: BOOLEAN }),
  modules: listOf(object({ displayName: STRING, name: STRING, versions: listOf(STRING) })),
  ocspStatus: object(
    each(STRING, 'certStatus', 'nextUpdate', 'producedAt', 'responderUrl', 'revocationTime', 'thisUpdate'),
  ),
  persistenceStatus: object(each(STRING, 'status', 'succeeded')),
  // The remaining fields are lxpod's additions.
  ...each(STRING, 'message', 'primary', 'recoveryStartTime', 'version'),
  observedGeneration: INT64,
  ignoredFields: listOf(allRequired({ field: STRING, reason: STRING })),
  conditions: listOf(
    object(
      { ...each(STRING, 'type', 'status', 'reason', 'lastTransitionTime'), observedGeneration: INT64 },
      'type',
      'status',
    ),
  ),
});

let cachedSchema: Schema | undefined;

/** Built on first use, so that commands on other kinds don't pay for it. */
export function clusterSchema(): Schema {
  return (cachedSchema ??= object({
    ...each(STRING, 'apiVersion', 'kind'),
    metadata: object({ name: NAME }),
    spec: { ...withRules(specSchema(), ...SPEC_RULES), default: {} },
    status: STATUS,
  }));
}
