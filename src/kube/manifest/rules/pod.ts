import type { Field } from '../field.ts';
import { dnsLabel, dnsSubdomain, regexFormat, ipAddress, qualifiedName } from '../formats.ts';
import type { Pod, PodSpec, PodTemplateSpec } from '../kinds.ts';
import { allContainers, validateContainers, RESTART_POLICIES } from './containers.ts';
import { validateAnnotations, validateLabels, effectiveName } from './metadata.ts';
import { validateOperatingSystem } from './operating-system.ts';
import { validatePodAnnotations, validateProfilesAgree } from './pod-annotations.ts';
import { validateOverhead, validatePodResources } from './resources.ts';
import { validateScheduling } from './scheduling.ts';
import { validatePodSecurity, unpadded } from './security.ts';
import { validateVolumes } from './volumes.ts';

const NO_SPEC: PodSpec = { containers: [] };

export function validatePod(pod: Field<Pod>, { creating }: { creating: boolean }): void {
  const { metadata } = pod.value;
  const spec = pod.at('spec').or(NO_SPEC);
  validatePodAnnotations(pod.at('metadata').at('annotations'), spec);
  validatePodSpec(spec, { name: effectiveName(metadata), mergedLabels: creating ? metadata?.labels : undefined });
  // A template may have a blank for an image, which a controller or a trigger fills in later.
  for (const container of allContainers(spec)) container.at('image').match(unpadded);
  if (!creating) return;
  spec.get('ephemeralContainers')?.forbidden('cannot be set on create; use the ephemeralcontainers subresource');
  if (spec.value.schedulingGates)
    spec.get('nodeName')?.forbidden('cannot be set until all schedulingGates have been cleared');
  validateProfilesAgree(metadata?.annotations, spec);
}

export function validatePodTemplate(template: Field<PodTemplateSpec>): void {
  const metadata = template.at('metadata', '');
  const spec = template.at('spec').or(NO_SPEC);
  metadata.when('labels', validateLabels);
  metadata.when('annotations', validateAnnotations);
  validatePodAnnotations(metadata.at('annotations'), spec);
  validatePodSpec(spec, {});
  validateProfilesAgree(metadata.value?.annotations, spec);
  spec.get('ephemeralContainers')?.forbidden('ephemeral containers not allowed in pod template');
}

function validatePodSpec(spec: Field<PodSpec>, pod: { name?: string; mergedLabels?: Record<string, string> }): void {
  validateContainers(spec, { spec: spec.value, volumes: validateVolumes(spec, pod.name) });
  spec.when('resourceClaims', validateResourceClaims);
  validatePodResources(spec);
  spec.when('overhead', validateOverhead);
  spec.at('restartPolicy').oneOf(RESTART_POLICIES);
  spec.get('activeDeadlineSeconds')?.between(1, 2 ** 31 - 1);
  spec.get('serviceAccountName')?.match(dnsSubdomain);
  for (const gate of spec.list('readinessGates')) gate.at('conditionType').match(qualifiedName);
  validateNetwork(spec);
  validateDns(spec);
  validatePodSecurity(spec);
  validateScheduling(spec, pod.mergedLabels);
  validateOperatingSystem(spec, allContainers(spec));
}

function validateResourceClaims(claims: Field<PodSpec['resourceClaims']>): void {
  const names = new Set<string>();
  for (const claim of claims.items()) {
    if (claim.at('name').requireMatch(dnsLabel)) claim.at('name').unique(names);
    const sources = [claim.get('resourceClaimName'), claim.get('resourceClaimTemplateName')].filter(
      (each) => each !== undefined,
    );
    if (sources.length !== 1)
      claim.invalid('must specify exactly one of resourceClaimName and resourceClaimTemplateName');
    for (const source of sources) source.match(dnsSubdomain);
  }
}

function validateNetwork(spec: Field<PodSpec>): void {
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
const searchDomain = regexFormat(
  new RegExp(`^(?:\\.|(?=.{1,253}\\.?$)${SEARCH_LABEL}(?:\\.${SEARCH_LABEL})*\\.?)$`),
  254,
  `must be a DNS name of lower case letters, digits, '-', '_' and '.'`,
);

function validateDns(spec: Field<PodSpec>): void {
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
