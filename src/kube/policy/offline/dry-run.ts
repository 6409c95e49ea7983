// Gives objects from files the verdict that the local API would give them.
import { decode } from '../../machinery/decode/decode.ts';
import type { FieldError } from '../../machinery/field.ts';
import { findBuiltInResource } from '../../machinery/schema/catalog.ts';
import type { Resource } from '../../machinery/schema/schema.ts';
import { validate } from '../../validation/validate.ts';
import { runEngine, type EngineResponse, type PolicySet, type PolicyResult } from '../engine/engine.ts';
import { createRequest, guessResource } from '../engine/request.ts';
import type { AnyObject, Resolver, RequestUser } from '../engine/types.ts';
import { POD_SECURITY_ADMISSION } from '../pod-security/admission.ts';

export interface DryRunOptions {
  readonly resolver: Resolver;
  readonly user?: RequestUser;
  /** For a custom object, what its CRD says. */
  readonly resource?: Resource;
}

export interface DryRunResult extends EngineResponse {
  readonly object: AnyObject;
  readonly isMutated: boolean;
  /** What the API server would refuse because of the mutations. With any, the object is not allowed. */
  readonly faults: readonly FieldError[];
}

/** Creates an object, in thought: with its defaults, and in the namespace `default` if it names none. */
export function dryRunCreate(set: PolicySet, written: AnyObject, options: DryRunOptions): DryRunResult {
  const { resolver, user, resource = findBuiltInResource(written.apiVersion ?? '', written.kind ?? '') } = options;
  const type = resource ?? guessResource(written);
  const decoded = resource ? decode<AnyObject>(written, resource).object : written;
  const namespace = type.namespaced ? decoded.metadata?.namespace || 'default' : undefined;
  const object = namespace ? { ...decoded, metadata: { ...decoded.metadata, namespace } } : decoded;

  let faults: FieldError[] = [];
  const complete = (mutated: AnyObject): AnyObject => {
    if (!resource) return mutated;
    const result = decode<AnyObject>(mutated, resource);
    const known = new Set(validate(object, resource).map(({ field }) => field));
    faults = [...result.errors, ...validate(result.object, resource).filter(({ field }) => !known.has(field))];
    return result.object;
  };
  const request = { ...createRequest(object, type), user };
  const decision = runEngine(withPodSecurityAdmission(set), request, { resolver, complete });
  const final = decision.object ?? object;
  return {
    ...decision,
    allowed: decision.allowed && faults.length === 0,
    object: final,
    isMutated: final !== object,
    faults,
  };
}

export function withPodSecurityAdmission(set: PolicySet): PolicySet {
  return { ...set, policies: [POD_SECURITY_ADMISSION, ...set.policies] };
}

/** Such as `require-labels/check-team`. */
export function ruleName({ policy, rule }: PolicyResult): string {
  return [policy.source.metadata?.name, rule].filter(Boolean).join('/');
}

export function objectName({ kind, metadata: { namespace, name, generateName } = {} }: AnyObject): string {
  return [kind, namespace, name ?? generateName].filter(Boolean).join('/');
}
