// The handlers of the verbs that write: each reads the request, and leaves the rest to the registry.
import pLimit from 'p-limit';
import { errorMessage, hasCode, ignoring } from '../../../base/errors.ts';
import { isObject } from '../../../base/json.ts';
import { applyJsonPatch, applyMergePatch } from '../../../kube/machinery/patch/json-patch.ts';
import { applyStrategicMergePatch } from '../../../kube/machinery/patch/strategic-merge.ts';
import { type KubeObject, PATCH_TYPES } from '../../../kube/types/meta.ts';
import { badRequest, invalid, statusDetails, SUCCESS } from '../../errors.ts';
import { type Apply, applyObject, validateIntent } from '../../registry/apply.ts';
import { createObject } from '../../registry/create.ts';
import { readObject } from '../../registry/decode.ts';
import { deleteObject } from '../../registry/delete.ts';
import type { Operation } from '../../registry/operation.ts';
import { type UpdateFunction, updateObject } from '../../registry/update.ts';
import { mediaTypeOf, readJson, readSentObject } from '../request/body.ts';
import type { Reply, ResourceContext } from '../request/context.ts';
import { isApply, readDeleteOptions, toOperation, toWriteOperation } from '../request/options.ts';
import { selectObjects } from './list.ts';
import { negotiateView, presenter } from './view.ts';

/** Parallel deletions share one sync of the disk, but each may need its own connection to a webhook. */
const MAX_PARALLEL_DELETIONS = 128;

export async function create(context: ResourceContext): Promise<Reply> {
  const [operation, present] = [toWriteOperation(context), presenter(context)];
  const object = await readSentObject(context, operation);
  return { code: 201, body: await present(await createObject(operation, object)) };
}

export async function update(context: ResourceContext): Promise<Reply> {
  const [operation, present] = [toWriteOperation(context), presenter(context)];
  const object = await readSentObject(context, operation);
  return { body: await present(await updateObject(operation, () => object)) };
}

export async function patch(context: ResourceContext): Promise<Reply> {
  const [operation, present] = [toWriteOperation(context), presenter(context)];
  if (!isApply(context))
    return { body: await present(await updateObject(operation, await readPatch(context, operation))) };
  const apply = await readApply(context, operation);
  const { object, isNew } = await applyObject(operation, apply, () => context.assertAllowed('create'));
  return { code: isNew ? 201 : 200, body: await present(object) };
}

export async function readApply(context: ResourceContext, operation: Operation): Promise<Apply> {
  const intent = validateIntent(operation, await readJson(context, [PATCH_TYPES.apply]));
  return { intent, force: context.query.flag('force') };
}

/** Reads a JSON patch, a merge patch or a strategic merge patch, and returns a function that applies it. */
export async function readPatch(context: ResourceContext, operation: Operation): Promise<UpdateFunction> {
  const { kind } = operation;
  const { json, merge, strategic, apply } = PATCH_TYPES;
  // Only a built-in kind's schema has the merge keys that a strategic merge patch needs.
  const accepted = kind.schema.$ref ? [json, merge, strategic, apply] : [json, merge, apply];
  const { value: body, duplicates } = await readJson(context, accepted);
  const type = mediaTypeOf(context);
  if (type === json ? !Array.isArray(body) : !isObject(body))
    throw badRequest(`error decoding patch: it must be a JSON ${type === json ? 'array' : 'object'}`);
  const applyTo = (stored: KubeObject): unknown => {
    try {
      if (Array.isArray(body)) return applyJsonPatch(stored, body);
      return type === merge ? applyMergePatch(stored, body) : applyStrategicMergePatch(stored, body, kind.schema);
    } catch (error) {
      if (!hasCode(error, 'invalid')) throw error;
      throw invalid(kind, operation.name, [{ type: 'Invalid', field: 'patch', message: errorMessage(error) }]);
    }
  };
  return (stored) => readObject(operation, applyTo(stored), { isPatch: true, duplicates });
}

export async function deleteOne(context: ResourceContext): Promise<Reply> {
  const { kind, query } = context;
  const [options, present] = [await readDeleteOptions(context), presenter(context)];
  const operation = { ...toOperation(context), dryRun: options.dryRun !== undefined };
  const { object, isGone } = await deleteObject(operation, options, query.integer('ifContentsUnchangedSince'));
  if (!isGone || kind.strategy.returnsDeletedObject) return { body: await present(object) };
  return { body: { ...SUCCESS, details: { ...statusDetails(kind, operation.name), uid: object.metadata?.uid } } };
}

export async function deleteCollection(context: ResourceContext): Promise<Reply> {
  const { registry } = context;
  const [options, view] = [await readDeleteOptions(context), negotiateView(context)];
  const resourceVersion = String(registry.store.revision);
  const objects = await selectObjects(context);
  const operation = { ...toOperation(context), dryRun: options.dryRun !== undefined, isOfCollection: true };
  const limit = pLimit(MAX_PARALLEL_DELETIONS);
  const deletions = objects.map(({ metadata: { name = '' } = {} }) =>
    limit(() => deleteObject({ ...operation, name }, options).catch(ignoring('not-found'))),
  );
  // If one deletion fails, the response must still wait for the others.
  await Promise.allSettled(deletions);
  await Promise.all(deletions);
  return { body: view.list(objects, { resourceVersion }) };
}
