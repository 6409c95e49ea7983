import { errorMessage, hasCode, ignoring } from '../../../base/errors.ts';
import { isObject, parseJson } from '../../../base/json.ts';
import { decode } from '../../../kube/machinery/decode/decode.ts';
import { formatFieldErrors } from '../../../kube/machinery/field.ts';
import { MAX_MANAGER_BYTES, validateManagerName } from '../../../kube/machinery/managed-fields/entries.ts';
import { applyJsonPatch, applyMergePatch } from '../../../kube/machinery/patch/json-patch.ts';
import { applyStrategicMergePatch } from '../../../kube/machinery/patch/strategic-merge.ts';
import type { Schema } from '../../../kube/machinery/schema/schema.ts';
import { type DeleteOptions, type KubeObject, PATCH_TYPES, type Status } from '../../../kube/types/meta.ts';
import { isPrivileged } from '../../authn/user.ts';
import { badRequest, invalid, statusDetails } from '../../errors.ts';
import { admit, afterCommit, type ObjectType } from '../../registry/admission-chain.ts';
import type { AssumedObjects } from '../../registry/admission-plugin.ts';
import { applyObject, readIntent } from '../../registry/apply.ts';
import { bindPod } from '../../registry/binding.ts';
import { createObject } from '../../registry/create.ts';
import { readObject } from '../../registry/decode.ts';
import { deleteObject } from '../../registry/delete.ts';
import type { Kind } from '../../registry/kinds.ts';
import type { Operation } from '../../registry/operation.ts';
import { updateObject } from '../../registry/update.ts';
import { mediaTypeOf, readBody, readJson } from '../request/body.ts';
import type { Reply, RequestContext } from '../request/context.ts';
import { validateDryRun, validateOptions } from '../request/parameters.ts';
import { selectionPredicate } from './list.ts';
import { negotiateView } from './view.ts';

export const SUCCESS: Status = { kind: 'Status', apiVersion: 'v1', metadata: {}, status: 'Success' };

const BINDING = { apiVersion: 'v1', kind: 'Binding', schema: { $ref: 'io.k8s.api.core.v1.Binding' } };
const DELETE_OPTIONS = { $ref: 'io.k8s.apimachinery.pkg.apis.meta.v1.DeleteOptions' };

export function toOperation({ registry, info, user, warn }: RequestContext, kind: Kind): Operation {
  const { namespace = '', name = '', subresource } = info;
  return { registry, kind, namespace, name, subresource, user, dryRun: false, warn };
}

export function toWriteOperation(context: RequestContext, kind: Kind, optionsKind: string): Operation {
  const { parameters } = context;
  const sent = {
    dryRun: parameters.all('dryRun'),
    fieldValidation: parameters.text('fieldValidation'),
    fieldManager: parameters.text('fieldManager'),
    force: parameters.text('force'),
  };
  const { dryRun, fieldValidation, fieldManager } = validateOptions(
    { kind: optionsKind, group: 'meta.k8s.io' },
    sent,
    (options) => {
      validateDryRun(options.at('dryRun'));
      options.at('fieldValidation').oneOf(['', 'Ignore', 'Strict', 'Warn']);
      options.at('fieldManager').match(validateManagerName);
      if (isApply(context)) options.at('fieldManager').require('is required for apply patch');
      else if (context.verb === 'patch') options.get('force')?.forbidden('may not be specified for non-apply patch');
    },
  );
  const manager = fieldManager ?? managerFromUserAgent(context);
  const options = { dryRun: dryRun.length > 0 ? dryRun : undefined, fieldManager, fieldValidation };
  const assumed = readAssumed(context, dryRun.length > 0);
  return { ...toOperation(context, kind), dryRun: dryRun.length > 0, assumed, fieldValidation, manager, options };
}

/** Reads `?assume=`, with which `lxpod apply` tries an object before it creates the object's Namespace or account. */
function readAssumed({ parameters, user }: RequestContext, isDryRun: boolean): AssumedObjects | undefined {
  const texts = parameters.all('assume');
  if (texts.length === 0) return undefined;
  if (!isDryRun || !isPrivileged(user)) throw badRequest('assume is only for dry runs by root');
  const objects = texts.map((text) => {
    let json: unknown;
    try {
      json = parseJson(text);
    } catch (error) {
      throw badRequest(`assume: ${errorMessage(error)}`);
    }
    const kind = isObject(json) ? json.kind : undefined;
    if (kind !== 'Namespace' && kind !== 'ServiceAccount')
      throw badRequest('assume takes a Namespace or a ServiceAccount');
    return decode(json, { schema: { $ref: `io.k8s.api.core.v1.${kind}` } }).object;
  });
  return {
    namespace: objects.find(({ kind }) => kind === 'Namespace'),
    serviceAccount: objects.find(({ kind }) => kind === 'ServiceAccount'),
  };
}

/** The start of the user agent, such as `kubectl`. */
function managerFromUserAgent({ request }: RequestContext): string {
  const [program = ''] = (request.headers['user-agent'] ?? '').split('/');
  return program.replace(/[^ -~]/g, '').slice(0, MAX_MANAGER_BYTES) || 'unknown';
}

export function isApply(context: RequestContext): boolean {
  return context.verb === 'patch' && mediaTypeOf(context) === PATCH_TYPES.apply;
}

export async function create(context: RequestContext, kind: Kind): Promise<Reply> {
  const [operation, view] = [toWriteOperation(context, kind, 'CreateOptions'), negotiateView(context, kind)];
  const object = readObject(operation, await readBody(context, kind.schema), 'body');
  return { code: 201, body: view.one(await createObject(operation, object)) };
}

export async function update(context: RequestContext, kind: Kind): Promise<Reply> {
  const [operation, view] = [toWriteOperation(context, kind, 'UpdateOptions'), negotiateView(context, kind)];
  const object = readObject(operation, await readBody(context, kind.schema), 'body');
  return { body: view.one(await updateObject(operation, () => object)) };
}

export async function patch(context: RequestContext, kind: Kind): Promise<Reply> {
  const [operation, view] = [toWriteOperation(context, kind, 'PatchOptions'), negotiateView(context, kind)];
  if (!isApply(context)) return { body: view.one(await updateObject(operation, await readPatch(context, operation))) };
  const intent = readIntent(operation, await readJson(context, [PATCH_TYPES.apply]));
  const { object, isNew } = await applyObject(operation, intent, {
    force: context.parameters.flag('force'),
    authorizeCreate: () => context.assertAllowed('create'),
  });
  return { code: isNew ? 201 : 200, body: view.one(object) };
}

/** The change that the request's body describes. */
export async function readPatch(
  context: RequestContext,
  operation: Operation,
): Promise<(stored: KubeObject) => KubeObject> {
  const { kind } = operation;
  const { json, merge, strategic, apply } = PATCH_TYPES;
  // Only a built-in kind's schema says how its lists merge.
  const body = await readJson(context, kind.schema.$ref ? [json, merge, strategic, apply] : [json, merge, apply]);
  const type = mediaTypeOf(context);
  if (type === json ? !Array.isArray(body) : !isObject(body)) {
    throw badRequest(`error decoding patch: it must be a JSON ${type === json ? 'array' : 'object'}`);
  }
  const patched = (stored: KubeObject): unknown => {
    try {
      if (Array.isArray(body)) return applyJsonPatch(stored, body);
      return type === merge ? applyMergePatch(stored, body) : applyStrategicMergePatch(stored, body, kind.schema);
    } catch (error) {
      if (!hasCode(error, 'invalid')) throw error;
      throw invalid(kind, operation.name, [{ type: 'Invalid', field: 'patch', message: errorMessage(error) }]);
    }
  };
  return (stored) => readObject(operation, patched(stored), 'patch');
}

export async function deleteOne(context: RequestContext, kind: Kind): Promise<Reply> {
  const [options, view] = [await readDeleteOptions(context), negotiateView(context, kind)];
  const operation = { ...toOperation(context, kind), dryRun: options.dryRun !== undefined };
  const since = context.parameters.integer('ifContentsUnchangedSince');
  const { object, isGone } = await deleteObject(operation, options, since);
  if (!isGone || kind.strategy.returnsDeletedObject) return { body: view.one(object) };
  return { body: { ...SUCCESS, details: { ...statusDetails(kind, operation.name), uid: object.metadata?.uid } } };
}

export async function deleteCollection(context: RequestContext, kind: Kind): Promise<Reply> {
  const { store } = context.registry;
  const [options, view] = [await readDeleteOptions(context), negotiateView(context, kind)];
  const matches = selectionPredicate(context, kind.strategy);
  const resourceVersion = String(store.revision);
  const entries = store.list(kind.name).filter(({ object }) => matches(object));
  const operation = { ...toOperation(context, kind), dryRun: options.dryRun !== undefined, isOfCollection: true };
  // One refusal must not be answered while other deletions are still under way.
  const outcomes = await Promise.allSettled(
    entries.map(({ key }) => deleteObject({ ...operation, name: key.name }, options).catch(ignoring('not-found'))),
  );
  for (const outcome of outcomes) if (outcome.status === 'rejected') throw outcome.reason;
  return {
    body: view.list(
      entries.map(({ object }) => object),
      { resourceVersion },
    ),
  };
}

export async function createBinding(context: RequestContext, kind: Kind): Promise<Reply> {
  const operation = toWriteOperation(context, kind, 'CreateOptions');
  const sent = await readSubresource<KubeObject & { target?: { name?: string } }>(context, BINDING);
  const admitted = await admit(operation, { operation: 'CREATE', object: sent }, BINDING);
  const { metadata, target } = admitted.object;
  if (!target?.name) throw badRequest('target.name: Required value');
  await bindPod(operation, { nodeName: target.name, uid: metadata?.uid });
  await afterCommit(operation, admitted);
  return { code: 201, body: { ...SUCCESS, code: 201 } };
}

async function readDeleteOptions(context: RequestContext): Promise<DeleteOptions> {
  const { parameters } = context;
  const sent: DeleteOptions = {
    gracePeriodSeconds: parameters.int64('gracePeriodSeconds'),
    propagationPolicy: parameters.text('propagationPolicy'),
    orphanDependents: parameters.text('orphanDependents') ? parameters.flag('orphanDependents') : undefined,
    dryRun: parameters.all('dryRun').length > 0 ? parameters.all('dryRun') : undefined,
    ...(await readAs<DeleteOptions>(context, DELETE_OPTIONS)),
  };
  return validateDeleteOptions(sent);
}

export function validateDeleteOptions(sent: DeleteOptions): DeleteOptions {
  return validateOptions({ kind: 'DeleteOptions', group: 'meta.k8s.io' }, sent, (options) => {
    validateDryRun(options.at('dryRun'));
    options.at('propagationPolicy').oneOf(['Foreground', 'Background', 'Orphan']);
    if (sent.orphanDependents !== undefined) {
      options.get('propagationPolicy')?.invalid('orphanDependents and deletionPropagation cannot be both set');
    }
  });
}

/** The body of a request to a subresource that has a kind of its own, such as Eviction. */
export async function readSubresource<T extends KubeObject>(context: RequestContext, type: ObjectType): Promise<T> {
  const { apiVersion, kind, schema } = type;
  const { name, namespace } = context.info;
  const sent = await readAs<T>(context, schema);
  if (sent.metadata?.name !== name) throw badRequest(`name in URL does not match name in ${kind} object`);
  return { ...sent, apiVersion, kind, metadata: { ...sent.metadata, namespace } };
}

async function readAs<T extends KubeObject>(context: RequestContext, schema: Schema): Promise<T> {
  const { object, errors: faults } = decode<T>((await readBody(context, schema)) ?? {}, { schema });
  const malformed = faults.filter(({ type }) => type !== 'Unknown');
  if (malformed.length > 0) throw badRequest(formatFieldErrors(malformed));
  for (const { field } of faults) context.warn(`unknown field "${field}"`);
  return object;
}
