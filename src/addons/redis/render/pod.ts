// Renders the Pod template of a cluster's nodes: a Valkey server and a Sentinel, plus the spec's sidecars.
import { quantityValue } from '../../../kube/machinery/quantity.ts';
import type {
  Container,
  PodSpec,
  PodTemplateSpec,
  ResourceList,
  ResourceRequirements,
  Volume,
} from '../../../kube/types/core.ts';
import type { Part } from '../../../kube/types/meta.ts';
import {
  ALTERNATE_CLIENT_PORT,
  DATA_VOLUME,
  internalSecretName,
  SENTINEL_PORT,
  SERVER_CONTAINER,
  SERVER_PORT,
  TLS_ANNOTATION,
  TLS_DIRECTORY,
  tlsSecretName,
} from '../api/names.ts';
import { hasTls, isEnterpriseImage, OWN_VARIABLES, RESERVED_ATTRIBUTES } from '../api/no-effect-fields.ts';
import type { ImageSpec, RedisSpec, Resources } from '../api/types.ts';
import { ipFamilyOf, isPersistent, labelsOf, nodeLabels, type RenderInput, withoutOperatorKeys } from './input.ts';
import { DIRECTORIES, SCRIPT } from './script.ts';

type Attributes = NonNullable<RedisSpec['redisEnterpriseAdditionalPodSpecAttributes']>;
type VolumeMount = Part<Container, 'volumeMounts'>;
type Affinity = NonNullable<PodSpec['affinity']>;

const USER = 1001;
/** A node has nothing to save when it stops. This is the time for the handover, and for replicas to catch up. */
const GRACE_SECONDS = 60;
export const DEFAULT_MEMORY = '4Gi';
const SERVER_LIMITS = { cpu: '2', memory: DEFAULT_MEMORY };
/** The remaining memory is for replication buffers, and for pages that are copied on write during a save. */
const DATA_SHARE_OF_MEMORY = 0.75;

export const scriptMapName = (cluster: string): string => `${cluster}-script`;

export function serviceAccountOf({ name, spec }: RenderInput): string {
  return spec.serviceAccountName || spec.redisEnterpriseAdditionalPodSpecAttributes?.serviceAccountName || name;
}

export function podTemplate(input: RenderInput): PodTemplateSpec {
  const { name, spec } = input;
  const tlsUsers = [
    spec.certificates?.proxyCertificateSecretName && 'clients',
    spec.dataInternodeEncryption && 'nodes',
  ];
  return {
    metadata: {
      labels: { ...labelsOf(input), ...nodeLabels(name) },
      annotations: {
        ...withoutOperatorKeys({ ...spec.podAnnotations, ...spec.redisEnterprisePodAnnotations }),
        ...(hasTls(spec) && { [TLS_ANNOTATION]: tlsUsers.filter(Boolean).join(',') }),
      },
    },
    spec: podSpec(input),
  };
}

function podSpec(input: RenderInput): PodSpec {
  const { spec } = input;
  const given = Object.entries(spec.redisEnterpriseAdditionalPodSpecAttributes ?? {});
  const extra: Attributes = Object.fromEntries(
    given.filter(([key]) => ![...RESERVED_ATTRIBUTES, 'serviceAccount'].includes(key)),
  );
  const user = extra.securityContext?.runAsUser ?? USER;
  const hasOwnAccount = serviceAccountOf(input) !== input.name;
  return {
    // Valkey needs no token, but a sidecar or a ServiceAccount that the user chose may.
    automountServiceAccountToken: hasOwnAccount || spec.sideContainersSpec?.length ? undefined : false,
    dnsPolicy: extra.hostNetwork ? 'ClusterFirstWithHostNet' : undefined,
    ...extra,
    affinity: affinityOf(input, extra.affinity),
    containers: [serverContainer(input), sentinelContainer(input), ...(spec.sideContainersSpec ?? [])],
    hostAliases: concat(spec.hostAliases, extra.hostAliases),
    imagePullSecrets: concat(spec.pullSecrets, extra.imagePullSecrets),
    nodeSelector: (spec.nodeSelector ?? extra.nodeSelector) && { ...extra.nodeSelector, ...spec.nodeSelector },
    priorityClassName: spec.priorityClassName || extra.priorityClassName,
    resourceClaims: extra.resourceClaims?.map(({ source: older, ...claim }) => ({ ...older, ...claim })),
    securityContext: {
      runAsNonRoot: user !== 0,
      runAsUser: user,
      runAsGroup: USER,
      fsGroup: USER,
      seccompProfile: { type: 'RuntimeDefault' },
      ...extra.securityContext,
    },
    serviceAccountName: hasOwnAccount || spec.createServiceAccount !== false ? serviceAccountOf(input) : undefined,
    terminationGracePeriodSeconds:
      spec.redisEnterpriseTerminationGracePeriodSeconds ?? extra.terminationGracePeriodSeconds ?? GRACE_SECONDS,
    tolerations: concat(spec.podTolerations, extra.tolerations),
    volumes: [...operatorVolumes(input), ...(concat(spec.volumes, extra.volumes) ?? []).map(withoutResourceClaims)],
  };
}

function concat<T>(first: T[] = [], second: T[] = []): T[] | undefined {
  return first.length + second.length > 0 ? [...first, ...second] : undefined;
}

function operatorVolumes({ name, spec }: RenderInput): Volume[] {
  const labels = { path: 'labels', fieldRef: { fieldPath: 'metadata.labels' } };
  const localTime = { name: 'lxpod-localtime', hostPath: { path: '/etc/localtime' } };
  return [
    ...(isPersistent(spec) ? [] : [{ name: DATA_VOLUME, emptyDir: {} }]),
    { name: 'lxpod-run', emptyDir: { medium: 'Memory' } },
    { name: 'lxpod-script', configMap: { name: scriptMapName(name) } },
    { name: 'lxpod-secret', secret: { secretName: internalSecretName(name) } },
    { name: 'lxpod-pod', downwardAPI: { items: [labels] } },
    ...(hasTls(spec) ? [{ name: 'lxpod-tls', secret: { secretName: tlsSecretName(name) } }] : []),
    ...(spec.containerTimezone?.propagateHost ? [localTime] : []),
  ];
}

function withoutResourceClaims(volume: Volume): Volume {
  const copy = structuredClone(volume);
  delete (copy.ephemeral?.volumeClaimTemplate?.spec.resources as { claims?: unknown } | undefined)?.claims;
  return copy;
}

function affinityOf({ name, spec, oneMachine }: RenderInput, extra: Affinity = {}): Affinity | undefined {
  const rack = spec.rackAwarenessNodeLabel;
  const own = spec.podAntiAffinity ?? extra.podAntiAffinity;
  const defaultKey = rack || (oneMachine ? undefined : 'kubernetes.io/hostname');
  const keys = [...(own || !defaultKey ? [] : [defaultKey]), ...(spec.antiAffinityAdditionalTopologyKeys ?? [])];
  const required = concat(
    own?.requiredDuringSchedulingIgnoredDuringExecution,
    keys.map((topologyKey) => ({ topologyKey, labelSelector: { matchLabels: nodeLabels(name) } })),
  );
  const affinity = {
    ...extra,
    nodeAffinity: rack ? requiringLabel(extra.nodeAffinity, rack) : extra.nodeAffinity,
    podAntiAffinity: required ? { ...own, requiredDuringSchedulingIgnoredDuringExecution: required } : own,
  };
  return Object.values(affinity).some(Boolean) ? affinity : undefined;
}

/** Requires a node label, because anti-affinity doesn't exclude nodes that lack its topology key. */
function requiringLabel(given: Affinity['nodeAffinity'], key: string): Part<Affinity, 'nodeAffinity'> {
  const terms = given?.requiredDuringSchedulingIgnoredDuringExecution?.nodeSelectorTerms ?? [{}];
  const nodeSelectorTerms = terms.map((term) => ({
    ...term,
    matchExpressions: [...(term.matchExpressions ?? []), { key, operator: 'Exists' }],
  }));
  return { ...given, requiredDuringSchedulingIgnoredDuringExecution: { nodeSelectorTerms } };
}

function serverContainer(input: RenderInput): Container {
  const { spec, oneMachine } = input;
  const requests = oneMachine ? { cpu: '50m', memory: '64Mi' } : SERVER_LIMITS;
  const resources = resourcesOf(spec.redisEnterpriseNodeResources, { limits: SERVER_LIMITS, requests });
  const memory = resources.limits?.['memory'];
  const nodesUseTls = spec.dataInternodeEncryption ?? false;
  const clientsUseTls = Boolean(spec.certificates?.proxyCertificateSecretName);
  const clientPort = clientsUseTls === nodesUseTls ? undefined : ALTERNATE_CLIENT_PORT;
  const base = container(input, 'server', [
    ...listeners(spec, SERVER_PORT, clientPort),
    // Replicas on one host lose power together, so only an fsync of each write keeps confirmed writes safe.
    ...(isPersistent(spec) ? ['appendonly yes', 'appendfsync always'] : ['appendonly no']),
    ...(memory ? [`maxmemory ${Math.floor(DATA_SHARE_OF_MEMORY * quantityValue(memory))}`] : []),
  ]);
  return {
    ...base,
    name: SERVER_CONTAINER,
    ...imageOf(spec.redisEnterpriseImageSpec, input.defaultImage),
    resources,
    ports: [
      { name: 'db', containerPort: clientPort ?? SERVER_PORT },
      ...(clientPort ? [{ name: 'replication', containerPort: SERVER_PORT }] : []),
    ],
    readinessProbe: {
      exec: { command: ['sh', SCRIPT, 'probe'] },
      periodSeconds: 2,
      timeoutSeconds: 3,
      failureThreshold: 2,
    },
    volumeMounts: [...(base.volumeMounts ?? []), ...(spec.redisEnterpriseVolumeMounts ?? [])],
  };
}

function sentinelContainer(input: RenderInput): Container {
  const { spec, oneMachine } = input;
  const server = imageOf(spec.redisEnterpriseImageSpec, input.defaultImage);
  const { image, imagePullPolicy = server.imagePullPolicy } = imageOf(spec.bootstrapperImageSpec, server.image);
  // Sentinel gets no CPU limit, because it would mistake its own throttling for failures of the nodes.
  const defaults = {
    limits: { memory: '128Mi' },
    requests: oneMachine ? { cpu: '20m', memory: '16Mi' } : { cpu: '100m', memory: '128Mi' },
  };
  return {
    ...container(input, 'sentinel', listeners(spec, SENTINEL_PORT)),
    image,
    imagePullPolicy,
    resources: resourcesOf(spec.bootstrapperResources, defaults),
    ports: [{ name: 'sentinel', containerPort: SENTINEL_PORT }],
  };
}

/** `config` is part of the Pod template and not of the ConfigMap, so that changing it replaces the Pods. */
function container({ spec }: RenderInput, name: 'server' | 'sentinel', config: string[]): Container {
  const { timezoneName, propagateHost } = spec.containerTimezone ?? {};
  const readOnly = (volume: string, mountPath: string): VolumeMount => ({ name: volume, mountPath, readOnly: true });
  const own = [
    { name: 'POD_NAME', valueFrom: { fieldRef: { fieldPath: 'metadata.name' } } },
    { name: 'LXPOD_CONFIG', value: config.join('\n') },
    ...(timezoneName ? [{ name: 'TZ', value: timezoneName.replaceAll('$', '$$$$') }] : []),
    ...(spec.enforceIPv4 ? [{ name: 'ENFORCE_IPV4', value: 'true' }] : []),
  ];
  return {
    name,
    command: ['sh', SCRIPT, name],
    env: [...own, ...(spec.extraEnvVars ?? []).filter((each) => !OWN_VARIABLES.includes(each.name))],
    lifecycle: { preStop: { exec: { command: ['sh', SCRIPT, 'hand-over'] } } },
    securityContext: {
      allowPrivilegeEscalation: false,
      capabilities: { drop: ['ALL'] },
      readOnlyRootFilesystem: spec.securityContext?.readOnlyRootFilesystemPolicy?.enabled,
    },
    terminationMessagePolicy: 'FallbackToLogsOnError',
    volumeMounts: [
      { name: DATA_VOLUME, mountPath: DIRECTORIES.data },
      { name: 'lxpod-run', mountPath: DIRECTORIES.run },
      ...(['script', 'secret', 'pod'] as const).map((each) => readOnly(`lxpod-${each}`, DIRECTORIES[each])),
      ...(hasTls(spec) ? [readOnly('lxpod-tls', TLS_DIRECTORY)] : []),
      ...(propagateHost ? [readOnly('lxpod-localtime', '/etc/localtime')] : []),
    ],
  };
}

function listeners(spec: RedisSpec, nodesPort: number, otherPort = 0): string[] {
  const [tls, plain] = spec.dataInternodeEncryption ? [nodesPort, otherPort] : [otherPort, nodesPort];
  return [
    `bind ${{ IPv4: '*', IPv6: '::*', both: '* -::*' }[ipFamilyOf(spec) ?? 'both']}`,
    'protected-mode no',
    `port ${plain}`,
    `tls-port ${tls}`,
    `tls-replication ${spec.dataInternodeEncryption ? 'yes' : 'no'}`,
  ];
}

function imageOf(wanted: ImageSpec = {}, fallback: string): { image: string; imagePullPolicy?: string } {
  const { repository, versionTag, digestHash } = isEnterpriseImage(wanted) ? ({} as ImageSpec) : wanted;
  const imagePullPolicy = wanted.imagePullPolicy || undefined;
  if (!repository && !versionTag) return { image: fallback, imagePullPolicy };
  const [, defaultRepository, defaultTag] = /^(.*?):([^:/@]+)(?:@.*)?$/.exec(fallback) ?? [];
  const digest = digestHash ? `@${digestHash.includes(':') ? '' : 'sha256:'}${digestHash}` : '';
  return { image: `${repository || defaultRepository}:${versionTag || defaultTag}${digest}`, imagePullPolicy };
}

/** The manifest's resources replace the defaults entirely. Merging them could put a request above its limit. */
function resourcesOf(
  { limits, requests, claims }: Resources = {},
  defaults: ResourceRequirements,
): ResourceRequirements {
  const asText = (amounts: Resources['limits']): ResourceList | undefined =>
    amounts && Object.fromEntries(Object.entries(amounts).map(([name, amount]) => [name, String(amount)]));
  if (Object.keys({ ...limits, ...requests }).length === 0) return { ...defaults, claims };
  return { limits: asText(limits), requests: asText(requests), claims };
}
