// Runs the creation of an object through the same steps as the local API server, but without one. `lxpod check`, `run`,
// `policy apply` and the fuzzer all use it, so that policies see the same object there as in the API.
import { isDeepStrictEqual } from 'node:util';
import { copyJson } from '../../../base/json.ts';
import { withLimitRangeDefaults } from '../../admission/limit-range.ts';
import {
  findTokenVolume,
  withDefaultIngressClass,
  withDefaultStorageClass,
  withServiceAccount,
} from '../../admission/mutations.ts';
import { type Entropy, generateName, prepareForCreate } from '../../admission/prepare.ts';
import { withDefaultTolerations, withPriority, withRuntimeClass, withSpecFields } from '../../admission/scheduling.ts';
import { allocateService } from '../../admission/service-allocation.ts';
import { decode, type Decoded } from '../../machinery/decode/decode.ts';
import { Field, type FieldError } from '../../machinery/field.ts';
import { findBuiltInResource } from '../../machinery/schema/catalog.ts';
import type { Resource } from '../../machinery/schema/schema.ts';
import { DEFAULT_SERVICE_ACCOUNT, type Pod, type PodSpec } from '../../types/core.ts';
import { type KubeObject, omitEmpty } from '../../types/meta.ts';
import {
  DEFAULT_TOLERATIONS,
  type PriorityClass,
  type RuntimeClass,
  SYSTEM_PRIORITY_CLASSES,
} from '../../types/scheduling.ts';
import { validate } from '../../validation/validate.ts';
import { type EngineResponse, isBlocking, type Phase, type PolicySet, runPhase } from '../engine/engine.ts';
import { createRequest, guessResource } from '../engine/request.ts';
import type { AnyObject, RequestUser, Resolver } from '../engine/types.ts';
import { POD_SECURITY_ADMISSION } from '../pod-security/admission.ts';

interface DryRunOptions {
  readonly resolver: Resolver;
  readonly user?: RequestUser;
  /** For a custom object, its type as its CRD defines it. */
  readonly resource?: Resource;
}

export interface DryRunResult extends EngineResponse {
  /** The object with its defaults and the policies' mutations. It can be sent to an API server as it is. */
  readonly object: AnyObject;
  readonly isMutated: boolean;
  /** The validation errors that the mutations caused. If there are any, the object is not allowed. */
  readonly errors: readonly FieldError[];
}

/** Placeholders for what the server picks at random. */
const FIXED: Entropy = { uid: () => '00000000-0000-0000-0000-000000000000', int: () => 0 };

const CREATE_OPTIONS = { apiVersion: 'meta.k8s.io/v1', kind: 'CreateOptions' };

/**
 * Creates an object as a dry run, in the namespace `default` if it names none. The API server stops at the first phase
 * that denies a request. This goes on to validation, so that it can report every violation at once.
 */
export function dryRunCreate(set: PolicySet, written: AnyObject, options: DryRunOptions): DryRunResult {
  const { resolver, user, resource = findBuiltInResource(written.apiVersion ?? '', written.kind ?? '') } = options;
  const type = resource ?? guessResource(written);
  const namespace = type.namespaced ? written.metadata?.namespace || 'default' : '';
  const policies = { ...set, policies: [POD_SECURITY_ADMISSION, ...set.policies] };
  const run = (phase: Phase, object: AnyObject): EngineResponse =>
    runPhase(phase, policies, { ...createRequest(object, type), user, options: CREATE_OPTIONS }, resolver);
  const builtIn = (object: AnyObject): AnyObject => runBuiltInMutations(object, resource, resolver);

  const sent = inNamespace(decodeIfKnown(written, resource).object, namespace);
  const beforePolicies = builtIn(sent);
  const mutation = run('mutate', beforePolicies);
  const isMutated = mutation.object !== beforePolicies;

  let [mutated, errors] = [beforePolicies, [] as FieldError[]];
  if (isMutated && mutation.object) {
    const decoded = decodeIfKnown(mutation.object, resource);
    // The built-in plugins run again, for example to mount the token in a container that a policy added.
    mutated = builtIn(inNamespace(decoded.object, namespace));
    errors = [...decoded.errors, ...findNewErrors(mutated, sent, resource)];
  }

  const prepared = prepare(mutated, resource, namespace);
  const results = [...mutation.results, ...run('validate', prepared).results];
  const allowed = errors.length === 0 && !results.some(isBlocking);
  if (allowed) results.push(...run('generate', prepared).results);
  const object = isMutated
    ? withoutAccountDefaults(withoutSchedulingDefaults(mutated, sent, beforePolicies), sent)
    : sent;
  return { allowed, object, isMutated, results, errors };
}

function decodeIfKnown(object: AnyObject, resource: Resource | undefined): Decoded<AnyObject> {
  return resource ? decode<AnyObject>(object, resource) : { object, errors: [] };
}

/** The request's path decides the namespace, so neither the manifest nor a mutation can change it. */
function inNamespace(object: AnyObject, namespace: string): AnyObject {
  const { namespace: _ignored, ...metadata } = object.metadata ?? {};
  return { ...object, metadata: namespace ? { ...object.metadata, namespace } : metadata };
}

/** Runs the built-in plugins. An account or a class that the resolver lacks is assumed to exist, with no settings. */
function runBuiltInMutations(object: AnyObject, resource: Resource | undefined, resolver: Resolver): AnyObject {
  let mutated: KubeObject = object;
  if (isBuiltIn(resource, 'Pod')) {
    const { metadata: { namespace = '' } = {}, spec }: Pod = object;
    const name = spec?.serviceAccountName ?? DEFAULT_SERVICE_ACCOUNT;
    const account = resolver.get({ apiVersion: 'v1', plural: 'serviceaccounts', namespace, name });
    const ranges = resolver.list({ apiVersion: 'v1', plural: 'limitranges', namespace });
    const sized = ranges
      .map((range) => decodeIfKnown(range, findBuiltInResource('v1', 'LimitRange')).object)
      .reduce<Pod>(withLimitRangeDefaults, object);
    mutated = withSchedulingDefaults(withServiceAccount(sized, account, FIXED), resolver);
  } else if (isBuiltIn(resource, 'PersistentVolumeClaim')) {
    const classes = resolver.list({ apiVersion: 'storage.k8s.io/v1', plural: 'storageclasses', namespace: '' });
    mutated = withDefaultStorageClass(object, classes);
  } else if (isBuiltIn(resource, 'Ingress')) {
    const classes = resolver.list({ apiVersion: 'networking.k8s.io/v1', plural: 'ingressclasses', namespace: '' });
    mutated = withDefaultIngressClass(object, classes);
  }
  return mutated === object ? object : decodeIfKnown(mutated as AnyObject, resource).object;
}

/** A Pod that a plugin denies stays as it is, because the server may have other classes than the resolver. */
function withSchedulingDefaults(sent: Pod, resolver: Resolver): Pod {
  const unlessDenied = (result: Pod | string, pod: Pod): Pod => (typeof result === 'string' ? pod : result);
  const listed = resolver.list({ apiVersion: 'scheduling.k8s.io/v1', plural: 'priorityclasses', namespace: '' });
  const classes = [...SYSTEM_PRIORITY_CLASSES, ...(listed as readonly KubeObject[] as PriorityClass[])];
  const pod = withDefaultTolerations(unlessDenied(withPriority(sent, classes), sent));
  const name = pod.spec?.runtimeClassName;
  const runtimeClass =
    name && resolver.get({ apiVersion: 'node.k8s.io/v1', plural: 'runtimeclasses', namespace: '', name });
  return runtimeClass ? unlessDenied(withRuntimeClass(pod, runtimeClass as KubeObject as RuntimeClass), pod) : pod;
}

/** Takes out of a mutated Pod the priority and the default tolerations that it has from the built-in plugins. */
function withoutSchedulingDefaults(mutated: AnyObject & Pod, sent: Pod, beforePolicies: Pod): AnyObject {
  if (mutated.apiVersion !== 'v1' || mutated.kind !== 'Pod') return mutated;
  const unlessMutated = <Key extends keyof PodSpec>(key: Key): PodSpec[Key] | undefined =>
    (mutated.spec?.[key] === beforePolicies.spec?.[key] ? sent : mutated).spec?.[key];
  const fields = { priority: unlessMutated('priority'), preemptionPolicy: unlessMutated('preemptionPolicy') };
  const isIn = (list: readonly unknown[] = [], item: unknown): boolean =>
    list.some((each) => isDeepStrictEqual(each, item));
  const tolerations = (mutated.spec?.tolerations ?? []).filter(
    (each) => !isIn(DEFAULT_TOLERATIONS, each) || isIn(sent.spec?.tolerations, each),
  );
  return withSpecFields(mutated, { ...fields, tolerations: omitEmpty(tolerations) }) as AnyObject;
}

function findNewErrors(mutated: AnyObject, sent: AnyObject, resource: Resource | undefined): FieldError[] {
  const root = new Field(mutated);
  for (const key of ['apiVersion', 'kind'] as const)
    if (mutated[key] !== sent[key]) root.at(key).forbidden('admission may not change it');
  if (!resource || root.errors.length > 0) return root.errors;
  const alreadyInvalid = new Set(validate(sent, resource).map(({ field }) => field));
  return validate(mutated, resource).filter(({ field }) => !alreadyInvalid.has(field));
}

/** Adds what the server sets before the validating phase. Whether an address or port is free is unknown, and ignored. */
function prepare(object: AnyObject, resource: Resource | undefined, namespace: string): AnyObject {
  const { name, generateName: prefix } = object.metadata ?? {};
  const type = resource ?? { kind: '', schema: {}, subresources: [] };
  const generated = typeof prefix === 'string' ? generateName(prefix, FIXED) : '';
  const prepared = prepareForCreate(object, type, { name: name ?? generated, namespace, entropy: FIXED });
  if (isBuiltIn(resource, 'Service')) allocateService(new Field(prepared), { others: [], entropy: FIXED });
  return prepared as AnyObject;
}

/**
 * Takes the token volume and the default account's name out of a mutated Pod again. An API server adds its own, and
 * `lxpod run` has no token to mount when it runs without one.
 */
function withoutAccountDefaults(mutated: AnyObject & Pod, sent: Pod): AnyObject {
  if (mutated.apiVersion !== 'v1' || mutated.kind !== 'Pod' || !mutated.spec) return mutated;
  const spec = copyJson(mutated.spec);
  if (!sent.spec?.serviceAccountName && spec.serviceAccountName === DEFAULT_SERVICE_ACCOUNT) {
    delete spec.serviceAccountName;
    delete spec.serviceAccount;
  }
  const token = findTokenVolume(sent.spec) ? undefined : findTokenVolume(spec);
  const withoutToken = <T extends { name: string }>(list: T[] = []): T[] | undefined => {
    const rest = list.filter(({ name }) => name !== token?.name);
    return rest.length > 0 ? rest : undefined;
  };
  spec.volumes = withoutToken(spec.volumes);
  for (const container of [...spec.containers, ...(spec.initContainers ?? [])])
    container.volumeMounts = withoutToken(container.volumeMounts);
  return { ...mutated, spec: copyJson(spec) };
}

function isBuiltIn(resource: Resource | undefined, kind: string): boolean {
  return resource?.kind === kind && resource.schema.$ref !== undefined;
}
