// Annotations that stand for fields, and which the server therefore checks.
import type { Field, Format } from '../field.ts';
import { descendingPath } from '../formats.ts';
import { getOwn } from '../json.ts';
import type { Container, Part, PodSpec } from '../kinds.ts';
import { allContainers } from './containers.ts';

type Annotations = Field<Record<string, string> | undefined>;
type Profile = Part<Container['securityContext'], 'seccompProfile'>;

const SECCOMP_OF_POD = 'seccomp.security.alpha.kubernetes.io/pod';
const SECCOMP = 'container.seccomp.security.alpha.kubernetes.io/';
const APPARMOR = 'container.apparmor.security.beta.kubernetes.io/';

const seccompProfile: Format = (text) => {
  if (text.startsWith('localhost/')) return descendingPath(text.slice('localhost/'.length));
  return ['runtime/default', 'docker/default', 'unconfined'].includes(text)
    ? undefined
    : 'must be a valid seccomp profile';
};

const isList = (text: string): boolean => {
  try {
    return Array.isArray(JSON.parse(text) ?? []);
  } catch {
    return false;
  }
};

export function validatePodAnnotations(annotations: Annotations, spec: Field<PodSpec>): void {
  for (const annotation of annotations.entries()) {
    const { key, value } = annotation;
    if (key === 'kubernetes.io/config.mirror' && !spec.value.nodeName) {
      annotation.invalid('must set spec.nodeName if mirror pod annotation is set');
    } else if (key === 'scheduler.alpha.kubernetes.io/tolerations') {
      if (value && !isList(value)) annotation.renamed('').invalid('must be a list of tolerations in JSON');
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

/** Where a profile is given both ways, the two must agree. */
export function validateProfilesAgree(annotations: Annotations['value'], spec: Field<PodSpec>): void {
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
