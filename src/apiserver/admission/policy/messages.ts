// How a policy's violation reaches the client. Clients match on what Kubernetes says of a ValidatingAdmissionPolicy, so
// those have its words and codes.
import { getOwn } from '../../../base/json.ts';
import { StatusError } from '../../../client/status-error.ts';
import { type PolicyResult, ruleName } from '../../../kube/policy/engine/engine.ts';
import { POD_SECURITY_ADMISSION } from '../../../kube/policy/pod-security/admission.ts';
import { forbidden } from '../../errors.ts';
import type { AdmissionRequest } from '../../registry/admission.ts';

/** The reasons that a validation may ask for, besides the default of `Invalid`. */
const CODES: Readonly<Record<string, number>> = { Unauthorized: 401, Forbidden: 403, RequestEntityTooLarge: 413 };

export function describeViolation(result: PolicyResult): string {
  if (result.policy === POD_SECURITY_ADMISSION) return result.message;
  if (isAdmissionPolicy(result)) return `Validation failed for ${nameWithBinding(result)}: ${result.message}`;
  return `policy ${ruleName(result)}${result.status === 'error' ? " can't be evaluated" : ''}: ${result.message}`;
}

/** The error for a request that these results deny. In a cluster, admission policies come before Kyverno's webhook. */
export function denial({ kind, name }: AdmissionRequest, results: readonly PolicyResult[]): StatusError {
  const first = results.find(isAdmissionPolicy);
  if (!first) return forbidden(kind, name, results.map(describeViolation).join('; '));
  const message = `${nameWithBinding(first)} denied request: ${first.message}`;
  const { status } = forbidden(kind, name, message, { causes: [{ message }] });
  const code = getOwn(CODES, first.reason ?? '');
  return new StatusError({ ...status, reason: code ? first.reason : 'Invalid', code: code ?? 422 });
}

function isAdmissionPolicy({ policy }: PolicyResult): boolean {
  return policy.source.kind === 'ValidatingAdmissionPolicy';
}

function nameWithBinding({ policy, properties }: PolicyResult): string {
  const binding = properties?.binding === undefined ? '' : ` with binding '${properties.binding}'`;
  return `ValidatingAdmissionPolicy '${policy.source.metadata?.name}'${binding}`;
}
