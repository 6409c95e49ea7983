// Validates a Pod and a Pod template. `validatePodSpec` calls the files that cover the parts of the spec.
import { getOwn, tryParseJson } from '../../../base/json.ts';
import type { Field, Format } from '../../machinery/field.ts';
import {
  descendingPath,
  dnsLabel,
  dnsSubdomain,
  ipAddress,
  qualifiedName,
  regexFormat,
} from '../../machinery/formats.ts';
import { allContainers } from '../../machinery/pod.ts';
import type { Container, Pod, PodSpec, PodTemplateSpec } from '../../types/core.ts';
import type { Part } from '../../types/meta.ts';
import { RESTART_POLICIES, validateContainers } from './containers.ts';
import { effectiveName, validateAnnotations, validateLabels } from './metadata.ts';
import { validateOverhead, validatePodResources } from './resources.ts';
import { validateScheduling } from './scheduling.ts';
import { unpadded, validateOperatingSystem, validatePodSecurity } from './security.ts';
import { validateVolumes } from './volumes.ts';

const NO_SPEC: PodSpec = { containers: [] };

export function validatePod(pod: Field<Pod>, { creating }: { creating: boolean }): void {
  const { metadata } = pod.value;
  const spec = pod.at('spec').or(NO_SPEC);
  validatePodAnnotations(pod.at('metadata').at('annotations'), spec);
  validatePodSpec(spec, { name: effectiveName(metadata), mergedLabels: creating ? metadata?.labels : undefined });
  // Only a Pod gets this check. A template may have a blank image, which a controller fills in later.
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
    const candidates = [claim.get('resourceClaimName'), claim.get('resourceClaimTemplateName')];
    const sources = candidates.filter((each) => each !== undefined);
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
export const searchDomain = regexFormat(
  new RegExp(`^(?:\\.|(?=.{1,253}\\.?$)${SEARCH_LABEL}(?:\\.${SEARCH_LABEL})*\\.?)$`),
  `must be a DNS name of lower case letters, digits, '-', '_' and '.'`,
  254,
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

// The rest of this file validates the legacy annotations that stand for fields.

type Annotations = Field<Record<string, string> | undefined>;
type Profile = Part<Container['securityContext'], 'seccompProfile'>;

const SECCOMP_OF_POD = 'seccomp.security.alpha.kubernetes.io/pod';
const SECCOMP = 'container.seccomp.security.alpha.kubernetes.io/';
const APPARMOR = 'container.apparmor.security.beta.kubernetes.io/';

const seccompProfile: Format = (text) => {
  if (text.startsWith('localhost/')) return descendingPath(text.slice('localhost/'.length));
  const isKnown = ['runtime/default', 'docker/default', 'unconfined'].includes(text);
  return isKnown ? undefined : 'must be a valid seccomp profile';
};

function isJsonList(text: string): boolean {
  const value = tryParseJson(text);
  return value === null || Array.isArray(value);
}

function validatePodAnnotations(annotations: Annotations, spec: Field<PodSpec>): void {
  for (const annotation of annotations.entries()) {
    const { key, value } = annotation;
    if (key === 'kubernetes.io/config.mirror' && !spec.value.nodeName) {
      annotation.invalid('must set spec.nodeName if mirror pod annotation is set');
    } else if (key === 'scheduler.alpha.kubernetes.io/tolerations') {
      if (value && !isJsonList(value)) annotation.renamed('').invalid('must be a list of tolerations in JSON');
    } else if (key === 'controller.kubernetes.io/pod-deletion-cost') {
      if (!/^(?:0|-\d+|[1-9]\d*)$/.test(value) || (Number(value) | 0) !== Number(value))
        annotation.invalid('must be a 32bit integer');
    } else if (key === SECCOMP_OF_POD || key.startsWith(SECCOMP)) annotation.renamed(`.${key}`).match(seccompProfile);
    else if (key.startsWith(APPARMOR)) {
      const name = key.slice(APPARMOR.length);
      if (!allContainers(spec).some((each) => each.value.name === name))
        annotation.with(name).invalid('container not found');
      if (!/^(?:$|runtime\/default$|unconfined$|localhost\/)/.test(value))
        annotation.invalid('invalid AppArmor profile name');
    }
  }
}

/** If both an annotation and a field set a seccomp or AppArmor profile, they must agree. */
function validateProfilesAgree(annotations: Annotations['value'], spec: Field<PodSpec>): void {
  if (!annotations) return;
  const ofPod = spec.at('securityContext');
  validateAgreement(getOwn(annotations, SECCOMP_OF_POD), ofPod.get('seccompProfile'));
  for (const container of allContainers(spec)) {
    const { name } = container.value;
    const security = container.at('securityContext');
    validateAgreement(getOwn(annotations, SECCOMP + name), security.get('seccompProfile'));
    if (spec.value.os?.name !== 'windows')
      validateAgreement(getOwn(annotations, APPARMOR + name), security.get('appArmorProfile'));
  }
}

function validateAgreement(annotation: string | undefined, profile: Field<Profile> | undefined): void {
  if (annotation === undefined || !profile) return;
  const { type, localhostProfile } = profile.value;
  const patterns: Record<string, RegExp> = {
    Unconfined: /^unconfined$/,
    RuntimeDefault: /^(?:runtime|docker)\/default$/,
    Localhost: /^localhost\//,
  };
  if (getOwn(patterns, type)?.test(annotation) === false)
    profile.at('type').forbidden('the annotation and the field must match');
  else if (type === 'Localhost' && annotation !== `localhost/${localhostProfile}`) {
    profile.at('localhostProfile').forbidden('the annotation and the field must match');
  }
}
