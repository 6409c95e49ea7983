// Checks a Pod against the Pod Security Standards, the counterpart of `k8s.io/pod-security-admission/policy`.
import { matchesAny } from '../engine/wildcard.ts';
import { BASELINE, type Breach, type ContainerName, type Control, RESTRICTED, toPodView } from './controls.ts';

const CONTROLS = { privileged: [], baseline: BASELINE, restricted: [...BASELINE, ...RESTRICTED] };

export type Level = keyof typeof CONTROLS;

/** One of the Pod Security Standards, as one version of Kubernetes defines it. */
export interface Standard {
  level: Level;
  /** `latest`, or a release such as `v1.30`. */
  version: string;
}

interface Violation {
  /** Such as `Host Ports`. */
  control: string;
  /** kube-apiserver's name for the control, such as `hostPort`. */
  reason: string;
  /** Such as `spec.containers[0].ports[1].hostPort`. */
  field: string;
  /** The forbidden values. Empty if the violation is that the field is missing, or that it is present at all. */
  values: string[];
  container: ContainerName | undefined;
  /** Such as `container "web" must not set ports[1].hostPort=80`. */
  detail: string;
}

export const CONTROL_NAMES: readonly string[] = [...new Set(CONTROLS.restricted.map(({ name }) => name))];

export const isLevel = (level: unknown): level is Level => typeof level === 'string' && Object.hasOwn(CONTROLS, level);

export const isVersion = (version: unknown): version is string =>
  typeof version === 'string' && /^(?:latest|v1\.(?:0|[1-9]\d*))$/.test(version);

/** Returns the violations of a standard in a Pod or a Pod template. */
export function checkPod(pod: unknown, { level, version }: Standard): Violation[] {
  const view = toPodView(pod, version === 'latest' ? Infinity : Number(version.slice('v1.'.length)));
  const controls: readonly Control[] = CONTROLS[level];
  const violations = controls
    .filter(({ since = 0 }) => since <= view.minor)
    .flatMap((control) => control.find(view).map((breach) => toViolation(control, breach)));
  // Remove duplicates: both standards report an unconfined seccomp profile with the same message.
  return [...new Map(violations.map((each) => [`${each.reason} ${each.field} ${each.detail}`, each])).values()];
}

function toViolation({ name, reason }: Control, { place, requiredValue, values = [place.text] }: Breach): Violation {
  const { field, container } = place;
  const subject = container ? `container ${JSON.stringify(container.name)}` : 'pod';
  const setting = field.replace(container ? /^spec\.[^.]+\./ : /^spec\./, '');
  const found = values.filter(Boolean);
  const requirement = requiredValue
    ? `set ${setting}=${requiredValue}`
    : `not set ${setting}${found.length > 0 ? '=' : ''}${found.join()}`;
  return { control: name, reason, field, values: found, container, detail: `${subject} must ${requirement}` };
}

/** Formats violations as kube-apiserver does: `PodSecurity "baseline:latest": hostPort (container "web" …)`. */
export function describeViolations(violations: readonly Violation[], { level, version }: Standard): string {
  const reasons = [...new Set(violations.map(({ reason }) => reason))].map((reason) => {
    const details = violations.flatMap((each) => (each.reason === reason ? [each.detail] : []));
    return `${reason} (${details.join('; ')})`;
  });
  return `PodSecurity "${level}:${version}": ${reasons.join(', ')}`;
}

/** An entry of Kyverno's `podSecurity.exclude`, or of a PolicyException's `podSecurity`. */
export interface Exclusion {
  controlName: string;
  images?: readonly string[];
  /** Such as `spec.containers[*].securityContext.capabilities.add`. */
  restrictedField?: string;
  values?: readonly string[];
}

/**
 * Returns the violations that no exclusion covers. An exclusion with `images` covers containers with those images, and
 * one without covers the Pod's own fields.
 */
export function applyExclusions(violations: readonly Violation[], exclusions: readonly Exclusion[]): Violation[] {
  let remaining = [...violations];
  for (const { controlName, images = [], restrictedField, values = [] } of exclusions) {
    const named = remaining.filter(
      (violation) =>
        violation.control === controlName &&
        (!restrictedField || restrictedField === violation.field.replace(/\[\d+\]/g, '[*]')) &&
        (values.length === 0 || violation.values.every((value) => matchesAny(values, value))),
    );
    const excluded = new Set(
      named.filter(({ container }) =>
        images.length > 0 ? container && matchesAny(images, container.image) : !container,
      ),
    );
    // Kyverno also counts a missing setting as a Pod-level violation, but only for one container.
    const unset = named.find((each) => each.values.length === 0 && each.field.startsWith('spec.containers['));
    if (unset && images.length === 0) excluded.add(unset);
    remaining = remaining.filter((violation) => !excluded.has(violation));
  }
  return remaining;
}
