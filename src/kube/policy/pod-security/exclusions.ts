import type { Violation } from './standard.ts';

/** An entry of Kyverno's `podSecurity.exclude`, or of a PolicyException's `podSecurity`. */
export interface Exclusion {
  controlName: string;
  images?: readonly string[] | undefined;
  /** Such as `spec.containers[*].securityContext.capabilities.add`. */
  restrictedField?: string | undefined;
  values?: readonly string[] | undefined;
}

export type Wildcard = (pattern: string, text: string) => boolean;

/**
 * Returns the violations that no exclusion covers. An exclusion with `images` covers containers with those images, and
 * one without covers the Pod's own fields.
 */
export function applyExclusions(
  violations: readonly Violation[],
  exclusions: readonly Exclusion[],
  matches: Wildcard,
): Violation[] {
  const matchesOne = (patterns: readonly string[], text: string): boolean =>
    patterns.some((each) => matches(each, text));
  let remaining = [...violations];
  for (const { controlName, images = [], restrictedField, values = [] } of exclusions) {
    const named = remaining.filter(
      (violation) =>
        violation.control === controlName &&
        (!restrictedField || restrictedField === violation.field.replace(/\[\d+\]/g, '[*]')) &&
        (values.length === 0 || violation.values.every((value) => matchesOne(values, value))),
    );
    const excluded = new Set(
      named.filter(({ container }) =>
        images.length > 0 ? container && matchesOne(images, container.image) : !container,
      ),
    );
    // Kyverno also counts a missing setting as a Pod-level violation, but only for one container.
    const unset = named.find((each) => each.values.length === 0 && each.field.startsWith('spec.containers['));
    if (unset && images.length === 0) excluded.add(unset);
    remaining = remaining.filter((violation) => !excluded.has(violation));
  }
  return remaining;
}
