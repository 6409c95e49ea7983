import type { Container, Pod, PodSpec, Volume } from '../kinds.ts';
import { isPodLevelResource, sumContainerResources } from '../pod-resources.ts';
import { constants, type Defaulter } from './defaulter.ts';

const PATH_PART = '[a-z0-9]+(?:(?:[._]|__|-+)[a-z0-9]+)*';
const HOST = '(?:[a-zA-Z0-9](?:[a-zA-Z0-9.-]*[a-zA-Z0-9])?|\\[[a-fA-F0-9:]+\\])(?::\\d+)?';
/** A well-formed reference whose tag is `latest`, or that has neither tag nor digest. */
const LATEST = new RegExp(`^(?:${HOST}/)?${PATH_PART}(?:/${PATH_PART})*(?::latest(?:@\\w+:[a-f0-9]{64,})?)?$`);

function defaultPullPolicy(image = ''): string {
  return image.length < 400 && LATEST.test(image) ? 'Always' : 'IfNotPresent';
}

const defaultContainer: Defaulter = (value: Container) => {
  value.imagePullPolicy ??= defaultPullPolicy(value.image);
  value.terminationMessagePath ??= '/dev/termination-log';
  value.terminationMessagePolicy ??= 'File';
};

/** Unlike the defaults of `PodSpec`, these don't reach a template. */
function defaultPod({ spec }: Pod): void {
  if (!spec) return;
  for (const { resources, ports = [] } of [...spec.containers, ...(spec.initContainers ?? [])]) {
    if (resources?.limits) resources.requests = { ...resources.limits, ...resources.requests };
    if (spec.hostNetwork) for (const port of ports) if (port.containerPort) port.hostPort ??= port.containerPort;
  }
  if (spec.resources) defaultPodLevelResources(spec, spec.resources);
  spec.enableServiceLinks ??= true;
  if ((spec.terminationGracePeriodSeconds ?? 0) < 0) spec.terminationGracePeriodSeconds = 1;
}

function defaultPodLevelResources(spec: PodSpec, resources: NonNullable<PodSpec['resources']>): void {
  if (!resources.limits && !resources.requests) return;
  // Huge pages can't be overcommitted, so the containers' limits stand for the Pod's.
  for (const [name, amount] of Object.entries(sumContainerResources(spec, 'limits'))) {
    if (name.startsWith('hugepages-') && !resources.requests?.[name]) (resources.limits ??= {})[name] ??= amount;
  }
  if (!resources.limits) return;
  const totals = Object.entries(sumContainerResources(spec, 'requests')).filter(
    ([name]) => !name.startsWith('hugepages-'),
  );
  for (const [name, amount] of [...totals, ...Object.entries(resources.limits)]) {
    if (isPodLevelResource(name)) (resources.requests ??= {})[name] ??= amount;
  }
}

const defaultFileMode = constants({ defaultMode: 0o644 });

export const POD_DEFAULTERS: Record<string, Defaulter> = {
  'core.Pod': defaultPod,
  'core.PodSpec': (spec: PodSpec) => {
    spec.dnsPolicy ??= 'ClusterFirst';
    spec.restartPolicy ??= 'Always';
    spec.schedulerName ??= 'default-scheduler';
    spec.securityContext ??= {};
    spec.terminationGracePeriodSeconds ??= 30;
    const account = spec.serviceAccountName ?? spec.serviceAccount;
    if (account) spec.serviceAccountName = spec.serviceAccount = account;
  },
  'core.Container': defaultContainer,
  'core.EphemeralContainer': defaultContainer,
  'core.Probe': constants({ timeoutSeconds: 1, periodSeconds: 10, successThreshold: 1, failureThreshold: 3 }),
  'core.HTTPGetAction': constants({ path: '/', scheme: 'HTTP' }),
  'core.GRPCAction': constants({ service: '' }),
  'core.ObjectFieldSelector': constants({ apiVersion: 'v1' }),
  'core.ResourceFieldSelector': (selector: { divisor?: string }) => {
    // Go's clients send "0" for a divisor that is not set.
    if (selector.divisor === '0') delete selector.divisor;
  },
  'core.Volume': (volume: Volume) => {
    if (Object.keys(volume).length === 1) volume.emptyDir = {};
  },
  'core.ImageVolumeSource': (source: { reference?: string; pullPolicy?: string }) => {
    source.pullPolicy ??= defaultPullPolicy(source.reference);
  },
  'core.ConfigMapVolumeSource': defaultFileMode,
  'core.DownwardAPIVolumeSource': defaultFileMode,
  'core.ProjectedVolumeSource': defaultFileMode,
  'core.SecretVolumeSource': defaultFileMode,
  'core.HostPathVolumeSource': constants({ type: '' }),
  'core.AzureDiskVolumeSource': constants({ readOnly: false }),
  'core.ServiceAccountTokenProjection': constants({ expirationSeconds: 3600 }),
};
