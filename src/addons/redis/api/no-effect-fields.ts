// Finds the fields of a RedisEnterpriseCluster that are set but have no effect, each with the reason.
import { getOwn, isObject } from '../../../base/json.ts';
import { Field, type PathSegment } from '../../../kube/machinery/field.ts';
import { findUnsupportedFields } from '../../../kube/validation/pod-fields.ts';
import type { ImageSpec, RedisSpec } from './types.ts';

interface NoEffectField {
  readonly field: Field;
  readonly reason: string;
}

/** A path below `spec`, as a dotted string or a list. `*` matches each item of a list. */
type FieldPattern = string | readonly PathSegment[];
type Reasons = [reason: string, ...places: FieldPattern[]][];

const EXTRA = 'redisEnterpriseAdditionalPodSpecAttributes';
/** Pod fields that the operator controls, and that a manifest can't set. */
export const RESERVED_ATTRIBUTES = [
  'activeDeadlineSeconds',
  'ephemeralContainers',
  'hostname',
  'restartPolicy',
  'subdomain',
];
/** The environment variables that the operator sets for the Pod's script. */
export const OWN_VARIABLES = ['POD_NAME', 'LXPOD_CONFIG'];
/** Pod fields that a top-level field of the cluster overrides. */
const OWN_FIELDS = {
  priorityClassName: 'priorityClassName',
  serviceAccountName: 'serviceAccountName',
  terminationGracePeriodSeconds: 'redisEnterpriseTerminationGracePeriodSeconds',
} as const;
const OLD_CLAIMS = 'volumes.*.ephemeral.volumeClaimTemplate.spec.resources.claims';

const ALWAYS: Reasons = [
  ['Valkey has one primary, and no Active-Active replication', 'activeActive'],
  ['the operator makes no backups', 'backup'],
  ['Valkey needs no licence', 'license', 'licenseSecretName'],
  ['Valkey has no LDAP', 'ldap', 'certificates.ldapClientCertificateSecretName'],
  ['Valkey has no OCSP', 'ocspConfiguration'],
  ['the operator has no client for Vault', 'clusterCredentialSecretRole', 'vaultCASecret'],
  ['there is no REST API', 'certificates.apiCertificateSecretName', 'ingressOrRouteSpec.apiFqdnUrl'],
  ['there is no web interface', 'certificates.cmCertificateSecretName', 'uiAnnotations', 'uiServiceType'],
  ['there is no metrics exporter', 'certificates.metricsExporterCertificateSecretName'],
  ['there is no syncer', 'certificates.syncerCertificateSecretName'],
  ["Redis Enterprise's daemons are not there", 'redisEnterpriseServicesConfiguration'],
  ['Valkey keeps all data in memory', 'redisOnFlashSpec'],
  ['an image has one version of Valkey', 'redisUpgradePolicy'],
  ['each client chooses its protocol', 'resp3Default'],
  [
    'the operator keeps the Services itself, so there is no rigger Pod',
    ...['ImageSpec', 'Resources'].map((part) => `redisEnterpriseServicesRigger${part}`),
    ...['extraEnvVars', 'podAnnotations', 'servicesRiggerAdditionalPodSpecAttributes'].map(
      (part) => `servicesRiggerSpec.${part}`,
    ),
  ],
  ['the operator decides this for its Pods', ...RESERVED_ATTRIBUTES.map((name) => `${EXTRA}.${name}`)],
  ['Kubernetes has removed this field', OLD_CLAIMS, `${EXTRA}.${OLD_CLAIMS}`],
];

/** Whether the image is one of Redis Enterprise's, by its repository or by the format of its tag. */
export function isEnterpriseImage({ repository, versionTag = '' }: ImageSpec = {}): boolean {
  return repository ? /(^|\/)redislabs\//.test(repository) : /^\d+\.\d+\.\d+-\d+/.test(versionTag);
}

export const INVALID_USERNAME_REASON = 'a user of Valkey can have no white space in its name, so log in as "default"';

export function isValkeyUsername(name: string): boolean {
  return ![' ', '\t', '\n', '\v', '\f', '\r', '\0'].some((char) => name.includes(char));
}

export function hasTls(spec: RedisSpec): boolean {
  return Boolean(spec.certificates?.proxyCertificateSecretName || spec.dataInternodeEncryption);
}

/** With `oneMachine`, this includes the fields that have an effect only in a Kubernetes cluster. */
export function findNoEffectFields(spec: RedisSpec, { oneMachine = false } = {}): NoEffectField[] {
  const root = new Field({ spec }).at('spec');
  return [...ALWAYS, ...conditionalReasons(spec), ...(oneMachine ? singleNodeReasons(spec) : [])].flatMap(
    ([reason, ...patterns]) =>
      patterns
        .flatMap((pattern) => fieldsAt(root, typeof pattern === 'string' ? pattern.split('.') : pattern))
        .map((field) => ({ field, reason })),
  );
}

function* conditionalReasons(spec: RedisSpec): Generator<Reasons[number]> {
  if (spec.clusterCredentialSecretType === 'vault') {
    const reason = "the operator has no client for Vault, and keeps the password in the Secret of the cluster's name";
    yield [reason, 'clusterCredentialSecretType', 'clusterCredentialSecretName'];
  }
  for (const name of ['redisEnterpriseImageSpec', 'bootstrapperImageSpec'] as const) {
    const parts = ['repository', 'versionTag', 'digestHash'].map((part) => [name, part]);
    if (isEnterpriseImage(spec[name])) yield ["an image of Redis Enterprise can't be used, so Valkey's is", ...parts];
  }
  if (spec.persistentSpec?.enabled === false) {
    const parts = ['enablePersistentVolumeResize', 'storageClassName', 'volumeSize'];
    yield ['persistence is off', ...parts.map((part) => ['persistentSpec', part])];
  }
  if (spec.encryptPkeys && !hasTls(spec)) yield ['without TLS there is no private key', 'encryptPkeys'];
  if (spec.enforceIPv4 && spec.redisEnterpriseIPFamily === 'IPv6')
    yield ['spec.enforceIPv4 overrides it', 'redisEnterpriseIPFamily'];
  if (spec.ingressOrRouteSpec && !spec.certificates?.proxyCertificateSecretName) {
    yield [
      'a route finds its way by TLS, which needs certificates.proxyCertificateSecretName',
      'ingressOrRouteSpec.dbFqdnSuffix',
    ];
  }
  if (!isValkeyUsername(spec.username ?? '')) yield [INVALID_USERNAME_REASON, 'username'];
  for (const [attribute, name] of Object.entries(OWN_FIELDS)) {
    if (isSet(spec[name])) yield [`spec.${name} overrides it`, [EXTRA, attribute]];
  }
  if (spec.podAntiAffinity) yield ['spec.podAntiAffinity overrides it', `${EXTRA}.affinity.podAntiAffinity`];
  for (const [index, { name }] of (spec.extraEnvVars ?? []).entries()) {
    if (OWN_VARIABLES.includes(name)) yield ['the operator sets this variable itself', ['extraEnvVars', index]];
  }
  yield ['set serviceAccountName instead', `${EXTRA}.serviceAccount`];
  for (const name of ['extraLabels', 'podAnnotations', 'redisEnterprisePodAnnotations'] as const) {
    const taken = Object.keys(spec[name] ?? {}).filter((key) => isOperatorKey(key, name === 'extraLabels'));
    yield ['the operator sets this key itself', ...taken.map((key) => [name, key])];
  }
}

export function isOperatorKey(key: string, isLabel: boolean): boolean {
  return key.startsWith('redis.lxpod.io/') || (isLabel && /^(app|redis\.io\/(cluster|role|role-master))$/.test(key));
}

function* singleNodeReasons(spec: RedisSpec): Generator<Reasons[number]> {
  const { sideContainersSpec: containers, volumes } = spec;
  const names: Record<PathSegment, string> = { containers: 'sideContainersSpec' };
  const reasonIn = (message: string): string => `on one machine, ${message.slice(message.indexOf(': ') + 2)}`;
  for (const { path, message } of findUnsupportedFields({ containers, volumes })) {
    yield [reasonIn(message), path.map((step, index) => (index === 0 ? (names[step] ?? step) : step))];
  }
  for (const { path, message } of findUnsupportedFields(spec[EXTRA])) yield [reasonIn(message), [EXTRA, ...path]];
}

function fieldsAt(field: Field, [step, ...rest]: readonly PathSegment[]): Field[] {
  const { value } = field;
  if (step === undefined) return isSet(value) ? [field] : [];
  if (Array.isArray(value)) {
    const items = (field as Field<unknown[]>).items().filter((_, index) => step === '*' || step === index);
    return items.flatMap((item) => fieldsAt(item, rest));
  }
  return isObject(value) ? fieldsAt(new Field(getOwn(value, String(step)), field, step), rest) : [];
}

function isSet(value: unknown): boolean {
  return value != null && value !== '' && !(typeof value === 'object' && Object.keys(value).length === 0);
}
