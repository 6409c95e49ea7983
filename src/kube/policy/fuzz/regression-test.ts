import type { JsonObject } from '../../../base/json.ts';
import { listAt, valueAt } from '../engine/paths.ts';
import type { Policy } from '../engine/types.ts';
import type { Finding } from './findings.ts';

export const RESOURCE_FILE = 'resource.yaml';

/**
 * Returns a Kyverno test that fails until the finding is fixed: it expects `fail`, or `skip` for a mutation. The test
 * names the policy `fallback` if no rule is known to be responsible.
 */
export function toKyvernoTest(
  { type, object, culprit }: Finding,
  policies: readonly string[],
  fallback: Policy,
): JsonObject {
  const { policy, rule } = culprit ?? {
    policy: fallback,
    rule: valueAt(listAt(fallback.source, ['spec', 'rules'])[0], ['name']),
  };
  const { kind = '', metadata } = policy.source;
  const result = {
    policy: metadata?.name,
    ...(rule ? { rule } : { [`is${kind.replace('Namespaced', '')}`]: true }),
    kind: object.kind,
    resources: [object.metadata?.name],
    result: type.endsWith('-mutation') ? 'skip' : 'fail',
  };
  return {
    apiVersion: 'cli.kyverno.io/v1alpha1',
    kind: 'Test',
    metadata: { name: type },
    policies,
    resources: [RESOURCE_FILE],
    results: [result],
  };
}
