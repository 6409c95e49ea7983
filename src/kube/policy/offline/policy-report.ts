import type { JsonObject } from '../../../base/json.ts';
import { isScored, type PolicyResult } from '../engine/engine.ts';
import type { AnyObject, RuleStatus } from '../engine/types.ts';

interface ReportedObject {
  readonly object: AnyObject;
  readonly results: readonly PolicyResult[];
}

export function summarize(reviews: readonly ReportedObject[]): Record<RuleStatus, number> {
  const summary = { pass: 0, fail: 0, warn: 0, error: 0, skip: 0 };
  for (const { results } of reviews) for (const { status } of results) summary[status]++;
  return summary;
}

/** Builds a `wgpolicyk8s.io` PolicyReport, or a ClusterPolicyReport unless all objects are in one namespace. */
export function toPolicyReport(reviews: readonly ReportedObject[], now: number): JsonObject {
  const [namespace, ...others] = new Set(reviews.map(({ object }) => object.metadata?.namespace));
  const isNamespaced = namespace !== undefined && others.length === 0;
  return {
    apiVersion: 'wgpolicyk8s.io/v1alpha2',
    kind: isNamespaced ? 'PolicyReport' : 'ClusterPolicyReport',
    metadata: { name: 'lxpod', ...(isNamespaced && { namespace }) },
    summary: summarize(reviews),
    results: reviews.flatMap(({ object, results }) =>
      results.map((result) => toReportResult(result, result.target ?? object, now)),
    ),
  };
}

function toReportResult(
  { policy, rule, status, message, properties }: PolicyResult,
  object: AnyObject,
  now: number,
): JsonObject {
  const { name, annotations = {} } = policy.source.metadata ?? {};
  const { apiVersion, kind, metadata } = object;
  return {
    source: 'lxpod',
    policy: name,
    rule: rule || undefined,
    result: status,
    message,
    scored: isScored(policy),
    category: annotations['policies.kyverno.io/category'],
    severity: annotations['policies.kyverno.io/severity'],
    properties,
    resources: [{ apiVersion, kind, namespace: metadata?.namespace, name: metadata?.name }],
    timestamp: { seconds: Math.floor(now / 1000), nanos: 0 },
  };
}
