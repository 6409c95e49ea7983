// Reads and validates a request's options, such as CreateOptions, and turns the request into an Operation for the registry.
import { isObject, parseJson } from '../../../base/json.ts';
import { decode } from '../../../kube/machinery/decode/decode.ts';
import { Field } from '../../../kube/machinery/field.ts';
import { MAX_MANAGER_BYTES, validateManagerName } from '../../../kube/machinery/managed-fields/entries.ts';
import { type DeleteOptions, omitEmpty, PATCH_TYPES } from '../../../kube/types/meta.ts';
import { isPrivileged } from '../../authn/user.ts';
import { badRequest, invalid, parseOrBadRequest } from '../../errors.ts';
import type { Operation } from '../../registry/operation.ts';
import { decodeBody, mediaTypeOf } from './body.ts';
import type { ResourceContext } from './context.ts';

const META_GROUP = 'meta.k8s.io';
const OPTIONS_KINDS: Record<string, string> = { update: 'UpdateOptions', patch: 'PatchOptions' };

/** Throws the same 422 for invalid options as for an invalid object. */
export function validateOptions<T>(
  subject: { kind: string; group?: string; name?: string },
  options: T,
  rules: (options: Field<T>) => void,
): void {
  const root = new Field(options);
  rules(root);
  if (root.errors.length > 0) throw invalid({ group: '', ...subject }, subject.name ?? '', root.errors);
}

export function toOperation(context: ResourceContext): Operation {
  const { registry, kind, namespace = '', name = '', subresource, user, warn, signal, onWebhookCall } = context;
  return { registry, kind, namespace, name, subresource, user, dryRun: false, warn, signal, onWebhookCall };
}

/** The Operation of a create, an update or a patch, with the options from its query. */
export function toWriteOperation(context: ResourceContext): Operation {
  const { query, verb } = context;
  const [fieldValidation, fieldManager] = [query.text('fieldValidation'), query.text('fieldManager')];
  const options = { dryRun: omitEmpty(query.all('dryRun')), fieldManager, fieldValidation };
  const subject = { kind: OPTIONS_KINDS[verb] ?? 'CreateOptions', group: META_GROUP };
  validateOptions(subject, { ...options, force: query.text('force') }, (root) => {
    validateDryRun(root.at('dryRun'));
    root.at('fieldValidation').oneOf(['', 'Ignore', 'Strict', 'Warn']);
    root.at('fieldManager').match(validateManagerName);
    if (isApply(context)) root.at('fieldManager').require('is required for apply patch');
    else if (verb === 'patch') root.get('force')?.forbidden('may not be specified for non-apply patch');
  });
  const dryRun = options.dryRun !== undefined;
  const manager = fieldManager ?? managerFromUserAgent(context);
  return { assumed: readAssumed(context, dryRun), fieldValidation, manager, options, ...toOperation(context), dryRun };
}

export function isApply(context: ResourceContext): boolean {
  return context.verb === 'patch' && mediaTypeOf(context) === PATCH_TYPES.apply;
}

/** The product name in the user agent, such as `kubectl`. */
function managerFromUserAgent({ request }: ResourceContext): string {
  const [product = ''] = (request.headers['user-agent'] ?? '').split('/');
  return product.replace(/[^ -~]/g, '').slice(0, MAX_MANAGER_BYTES) || 'unknown';
}

const ASSUMABLE_SCHEMAS = new Map<unknown, string>([
  ['Namespace', 'io.k8s.api.core.v1.Namespace'],
  ['ServiceAccount', 'io.k8s.api.core.v1.ServiceAccount'],
  ['LimitRange', 'io.k8s.api.core.v1.LimitRange'],
  ['ResourceQuota', 'io.k8s.api.core.v1.ResourceQuota'],
  ['PriorityClass', 'io.k8s.api.scheduling.v1.PriorityClass'],
  ['RuntimeClass', 'io.k8s.api.node.v1.RuntimeClass'],
]);

/** Reads `?assume=`, with which `lxpod apply` tries an object before it creates the objects that this one needs. */
function readAssumed({ query, user }: ResourceContext, isDryRun: boolean): Operation['assumed'] {
  const texts = query.all('assume');
  if (texts.length === 0) return undefined;
  if (!isDryRun || !isPrivileged(user)) throw badRequest('assume is only for dry runs by root');
  const objects = texts.map((text) => {
    const json = parseOrBadRequest(() => parseJson(text), 'assume: ');
    const $ref = isObject(json) && ASSUMABLE_SCHEMAS.get(json.kind);
    if (!$ref) throw badRequest(`assume takes one of these kinds: ${[...ASSUMABLE_SCHEMAS.keys()].join(', ')}`);
    return decode(json, { schema: { $ref } }).object;
  });
  return {
    namespace: objects.find(({ kind }) => kind === 'Namespace'),
    serviceAccount: objects.find(({ kind }) => kind === 'ServiceAccount'),
    limitRanges: objects.filter(({ kind }) => kind === 'LimitRange'),
    quotas: objects.filter(({ kind }) => kind === 'ResourceQuota'),
    priorityClass: objects.find(({ kind }) => kind === 'PriorityClass'),
    runtimeClass: objects.find(({ kind }) => kind === 'RuntimeClass'),
  };
}

/** Reads the options from the query and from the body, which takes precedence. */
export async function readDeleteOptions(context: ResourceContext): Promise<DeleteOptions> {
  const { query } = context;
  return validateDeleteOptions({
    gracePeriodSeconds: query.int64('gracePeriodSeconds'),
    propagationPolicy: query.text('propagationPolicy'),
    orphanDependents: query.text('orphanDependents') ? query.flag('orphanDependents') : undefined,
    dryRun: omitEmpty(query.all('dryRun')),
    ...(await decodeBody<DeleteOptions>(context, { $ref: 'io.k8s.apimachinery.pkg.apis.meta.v1.DeleteOptions' })),
  });
}

export function validateDeleteOptions(options: DeleteOptions): DeleteOptions {
  validateOptions({ kind: 'DeleteOptions', group: META_GROUP }, options, (root) => {
    validateDryRun(root.at('dryRun'));
    root.at('propagationPolicy').oneOf(['Foreground', 'Background', 'Orphan']);
    if (options.orphanDependents !== undefined)
      root.get('propagationPolicy')?.invalid('orphanDependents and deletionPropagation cannot be both set');
  });
  return options;
}

function validateDryRun(dryRun: Field<string[] | undefined>): void {
  for (const value of dryRun.items('')) value.oneOf(['All']);
}
