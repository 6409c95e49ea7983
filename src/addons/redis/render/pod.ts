import type { PodSpec, PodTemplateSpec, Volume } from '../../../kube/types/core.ts';
import type { Part } from '../../../kube/types/meta.ts';
import { DATA_VOLUME, internalSecretName, TLS_ANNOTATION, tlsSecretName } from '../api/names.ts';
import { hasTls, RESERVED_ATTRIBUTES } from '../api/no-effect-fields.ts';
import type { RedisSpec } from '../api/types.ts';
import { sentinelContainer, serverContainer } from './containers.ts';
import { isPersistent, labelsOf, nodeLabels, type RenderInput, withoutOperatorKeys } from './input.ts';

type Attributes = NonNullable<RedisSpec['redisEnterpriseAdditionalPodSpecAttributes']>;
type Affinity = NonNullable<PodSpec['affinity']>;

const USER = 1001;
/** A node has nothing to save when it stops. This is the time for the handover, and for replicas to catch up. */
const GRACE_SECONDS = 60;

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
    volumes: [
      ...operatorVolumes(input),
      ...[...(spec.volumes ?? []), ...(extra.volumes ?? [])].map(withoutResourceClaims),
    ],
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
