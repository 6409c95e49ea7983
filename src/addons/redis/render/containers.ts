import { quantityValue } from '../../../kube/machinery/quantity.ts';
import type { Container, ResourceRequirements } from '../../../kube/types/core.ts';
import {
  ALTERNATE_CLIENT_PORT,
  DATA_VOLUME,
  SENTINEL_PORT,
  SERVER_CONTAINER,
  SERVER_PORT,
  TLS_DIRECTORY,
} from '../api/names.ts';
import { hasTls, isEnterpriseImage, OWN_VARIABLES } from '../api/no-effect-fields.ts';
import type { ImageSpec, RedisSpec, Resources } from '../api/types.ts';
import { DEFAULT_IMAGE, ipFamilyOf, isPersistent, type RenderInput } from './input.ts';
import { DIRECTORIES, SCRIPT } from './script.ts';

export const DEFAULT_MEMORY = '4Gi';
const SERVER_LIMITS = { cpu: '2', memory: DEFAULT_MEMORY };
/** The remaining memory is for replication buffers, and for pages that are copied on write during a save. */
const DATA_SHARE_OF_MEMORY = 0.75;

export function serverContainer(input: RenderInput): Container {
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
    ...imageOf(spec.redisEnterpriseImageSpec, input.defaultImage ?? DEFAULT_IMAGE),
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

export function sentinelContainer(input: RenderInput): Container {
  const { spec, oneMachine } = input;
  const server = imageOf(spec.redisEnterpriseImageSpec, input.defaultImage ?? DEFAULT_IMAGE);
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
      ...(['script', 'secret', 'pod'] as const).map((each) => ({
        name: `lxpod-${each}`,
        mountPath: DIRECTORIES[each],
        readOnly: true,
      })),
      ...(hasTls(spec) ? [{ name: 'lxpod-tls', mountPath: TLS_DIRECTORY, readOnly: true }] : []),
      ...(propagateHost ? [{ name: 'lxpod-localtime', mountPath: '/etc/localtime', readOnly: true }] : []),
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
  const asText = (amounts: Resources['limits']): Record<string, string> | undefined =>
    amounts && Object.fromEntries(Object.entries(amounts).map(([name, amount]) => [name, String(amount)]));
  if (Object.keys({ ...limits, ...requests }).length === 0) return { ...defaults, claims };
  return { limits: asText(limits), requests: asText(requests), claims };
}
