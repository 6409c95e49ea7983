import type { Field } from '../field.ts';
import { dnsLabel, dnsSubdomain, format, ipAddress, qualifiedName } from '../formats.ts';
import type { Pod, PodSpec, PodTemplateSpec } from '../kinds.ts';
import { allContainers, checkContainers, RESTART_POLICIES } from './containers.ts';
import { checkAnnotations, checkLabels, effectiveName } from './metadata.ts';
import { checkOperatingSystem } from './operating-system.ts';
import { checkPodAnnotations, checkProfilesAgree } from './pod-annotations.ts';
import { checkOverhead, checkPodResources } from './resources.ts';
import { checkScheduling } from './scheduling.ts';
import { checkPodSecurity, unpadded } from './security.ts';
import { checkVolumes } from './volumes.ts';

const NO_SPEC: PodSpec = { containers: [] };

export function checkPod(pod: Field<Pod>, { creating }: { creating: boolean }): void {
  const { metadata } = pod.value;
  const spec = pod.at('spec').or(NO_SPEC);
  checkPodAnnotations(pod.at('metadata').at('annotations'), spec);
  checkPodSpec(spec, { name: effectiveName(metadata), merging: creating ? metadata?.labels : undefined });
  // A template may have a blank for an image, which a controller or a trigger fills in later.
  for (const container of allContainers(spec)) container.at('image').match(unpadded);
  if (!creating) return;
  spec.get('ephemeralContainers')?.forbidden('cannot be set on create; use the ephemeralcontainers subresource');
  if (spec.value.schedulingGates)
    spec.get('nodeName')?.forbidden('cannot be set until all schedulingGates have been cleared');
  checkProfilesAgree(metadata?.annotations, spec);
}

export function checkPodTemplate(template: Field<PodTemplateSpec>): void {
  const metadata = template.at('metadata', '');
  const spec = template.at('spec').or(NO_SPEC);
  metadata.when('labels', checkLabels);
  metadata.when('annotations', checkAnnotations);
  checkPodAnnotations(metadata.at('annotations'), spec);
  checkPodSpec(spec, {});
  checkProfilesAgree(metadata.value?.annotations, spec);
  spec.get('ephemeralContainers')?.forbidden('ephemeral containers not allowed in pod template');
}

function checkPodSpec(spec: Field<PodSpec>, pod: { name?: string; merging?: Record<string, string> }): void {
  checkContainers(spec, { spec: spec.value, volumes: checkVolumes(spec, pod.name) });
  spec.when('resourceClaims', checkResourceClaims);
  checkPodResources(spec);
  spec.when('overhead', checkOverhead);
  spec.at('restartPolicy').oneOf(RESTART_POLICIES);
  spec.get('activeDeadlineSeconds')?.between(1, 2 ** 31 - 1);
  spec.get('serviceAccountName')?.match(dnsSubdomain);
  for (const gate of spec.list('readinessGates')) gate.at('conditionType').match(qualifiedName);
  checkNetwork(spec);
  checkDns(spec);
  checkPodSecurity(spec);
  checkScheduling(spec, pod.merging);
  checkOperatingSystem(spec, allContainers(spec));
}

function checkResourceClaims(claims: Field<PodSpec['resourceClaims']>): void {
  const names = new Set<string>();
  for (const claim of claims.items()) {
    if (claim.at('name').need(dnsLabel)) claim.at('name').unique(names);
    const sources = [claim.get('resourceClaimName'), claim.get('resourceClaimTemplateName')].filter(
      (each) => each !== undefined,
    );
    if (sources.length !== 1)
      claim.invalid('must specify exactly one of resourceClaimName and resourceClaimTemplateName');
    for (const source of sources) source.match(dnsSubdomain);
  }
}

function checkNetwork(spec: Field<PodSpec>): void {
  const { hostNetwork, setHostnameAsFQDN } = spec.value;
  spec.get('hostname')?.match(dnsLabel);
  spec.get('subdomain')?.match(dnsLabel);
  spec.when('hostnameOverride', (name) => {
    if (hostNetwork ?? setHostnameAsFQDN) name.forbidden('may not be specified with hostNetwork or setHostnameAsFQDN');
    name.atMostBytes(64);
    name.match(dnsSubdomain);
  });
  for (const alias of spec.list('hostAliases')) {
    alias.at('ip').match(ipAddress);
    for (const name of alias.list('hostnames')) name.match(dnsSubdomain);
  }
  if (!hostNetwork) return;
  for (const port of spec.list('containers').flatMap((container) => container.list('ports'))) {
    const { containerPort, hostPort = containerPort } = port.value;
    if (hostPort !== containerPort)
      port.at('hostPort').invalid('must match `containerPort` when `hostNetwork` is true');
  }
}

const SEARCH_LABEL = '_?[a-z0-9](?:[-_a-z0-9]*[a-z0-9])?';
const searchDomain = format(
  new RegExp(`^(?:\\.|(?=.{1,253}\\.?$)${SEARCH_LABEL}(?:\\.${SEARCH_LABEL})*\\.?)$`),
  254,
  `must be a DNS name of lower case letters, digits, '-', '_' and '.'`,
);

function checkDns(spec: Field<PodSpec>): void {
  spec.at('dnsPolicy').oneOf(['ClusterFirstWithHostNet', 'ClusterFirst', 'Default', 'None']);
  const config = spec.at('dnsConfig');
  if (spec.value.dnsPolicy === 'None') {
    const why = 'when `dnsPolicy` is None';
    if (!config.require(why) || !config.at('nameservers').require(why)) return;
  }
  if (!config.value) return;
  const { nameservers = [], searches = [] } = config.value;
  if (nameservers.length > 3) config.at('nameservers').invalid('must not have more than 3 nameservers');
  for (const server of config.list('nameservers')) server.match(ipAddress);
  if (searches.length > 32 || searches.join(' ').length > 2048) {
    config.at('searches').invalid('must not have more than 32 search paths, or 2048 characters in all');
  }
  for (const domain of config.list('searches')) domain.match(searchDomain);
  for (const option of config.list('options')) option.at('name', '').require('must have a name');
}
