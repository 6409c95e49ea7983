// Creates a backup's objects. The Namespace must be on hold, so that no controller acts on a partial restore.
import { errorMessage, hasCode, ignoring, LxpodError, wrapError } from '../../../base/errors.ts';
import type { Client, Resource } from '../../../client/client.ts';
import { hasReason } from '../../../client/status-error.ts';
import type { Pod, Service, ServiceSpec } from '../../../kube/types/core.ts';
import type { KubeObject, ResourceType, Stored } from '../../../kube/types/meta.ts';
import { PRIORITY_CLASS_TYPE, RUNTIME_CLASS_TYPE } from '../../../kube/types/scheduling.ts';
import { CRD_TYPE, displayName, filterByType, groupKindOf, isReplaceablePod, nameIn } from './kinds.ts';
import { prepareForCreate, statusToRestore } from './prepare.ts';

export interface RestoreItem {
  readonly type: ResourceType;
  readonly object: Stored;
}

type Warn = (message: string) => void;

interface CreateContext {
  readonly client: Client;
  readonly namespace?: string;
  readonly signal: AbortSignal;
  readonly warn: Warn;
}

/** Version 0.2.0 stored these kinds unchecked. One that is invalid has no effect, and must not fail the restore. */
const ONCE_UNVALIDATED = [
  'APIService',
  'HorizontalPodAutoscaler',
  'LimitRange',
  'MutatingWebhookConfiguration',
  'PriorityClass',
  'ResourceQuota',
  'RuntimeClass',
  'ValidatingWebhookConfiguration',
];

const POD_CLASSES = [
  ['priorityClassName', PRIORITY_CLASS_TYPE],
  ['runtimeClassName', RUNTIME_CLASS_TYPE],
] as const;

/** Accepts a misspelt annotation, which an earlier release allowed and which can't be corrected in an archive. */
export const AS_SAVED = { fieldValidation: 'Ignore' } as const;

/** Finds each object's resource type, among those that the server has and those that the backup's CRDs will add. */
export function resolveTypes(objects: readonly Stored[], served: readonly ResourceType[]): RestoreItem[] {
  const defined = filterByType(objects, CRD_TYPE).flatMap(({ spec: { group, names, scope, versions } }) => {
    const type = { kind: names.kind, plural: names.plural, namespaced: scope === 'Namespaced' };
    const isPresent = served.some((each) => groupKindOf(each) === `${names.kind}.${group}`);
    return isPresent ? [] : versions.map(({ name }) => ({ ...type, apiVersion: `${group}/${name}` }));
  });
  const types = [...served, ...defined];
  return objects.map((object) => {
    const type = types.find(({ apiVersion, kind }) => apiVersion === object.apiVersion && kind === object.kind);
    if (type?.namespaced === (object.metadata.namespace !== undefined)) {
      const { apiVersion, kind, plural, namespaced } = type;
      return { object, type: { apiVersion, kind, plural, namespaced } };
    }
    const why = type
      ? 'its namespace is wrong for its kind'
      : `this machine has no kind ${object.kind} in ${object.apiVersion}`;
    throw new LxpodError('unsupported', `cannot restore ${displayName(object)}: ${why}`);
  });
}

/** `uids` maps saved UIDs to new ones. It must hold the objects that already exist, and gains the others. */
export async function createObjects(
  context: CreateContext,
  items: readonly RestoreItem[],
  uids: Map<string, string>,
): Promise<void> {
  await forEach(context, items, (resource, saved) => createObject(context, { resource, saved, uids }));
  const { items: definitions } = await context.client.resource(CRD_TYPE).list();
  const custom = new Set(definitions.map(({ spec }) => `${spec.names.kind}.${spec.group}`));
  await forEach(context, items, async (resource, saved) => {
    if (!uids.has(saved.metadata.uid)) return;
    const status = statusToRestore(saved, uids, { isCustom: custom.has(groupKindOf(saved)) });
    if (status) await restoreStatus(resource, saved.metadata.name, status);
    await restoreManagedFields(resource, saved);
  });
}

/** Like `createObjects`, but finishes each object before the next one, which may be a policy that rejects it. */
export function createLateObjects(
  context: CreateContext,
  items: readonly RestoreItem[],
  uids: Map<string, string>,
): Promise<void> {
  return forEach(context, items, async (resource, saved) => {
    await createObject(context, { resource, saved, uids });
    if (uids.has(saved.metadata.uid)) await restoreManagedFields(resource, saved);
  });
}

async function forEach(
  context: CreateContext,
  items: readonly RestoreItem[],
  work: (resource: Resource, saved: Stored) => Promise<void>,
): Promise<void> {
  for (const { type, object } of items) {
    context.signal.throwIfAborted();
    await work(context.client.resource(type, object.metadata.namespace), object).catch((cause: unknown) => {
      throw wrapError('failed', `cannot restore ${nameIn(context, object)}`, cause);
    });
  }
}

/** Updates the object if `uids` has it already, as then it was created without its effect. */
async function createObject(
  context: CreateContext,
  { resource, saved, uids }: { resource: Resource; saved: Stored; uids: Map<string, string> },
): Promise<void> {
  const kind = groupKindOf(saved);
  const warn = (what: string): void => context.warn(`${nameIn(context, saved)} ${what}`);
  for (const owner of saved.metadata.ownerReferences?.filter(({ uid }) => !uids.has(uid)) ?? [])
    warn(`loses its owner, the ${owner.kind} ${owner.name}, which is not in the backup`);
  const object = prepareForCreate(saved, uids);
  if (kind === 'Pod') await dropMissingClasses(context.client, object, { saved, warn });
  const write = (): Promise<KubeObject> => {
    if (uids.has(saved.metadata.uid)) return resource.update(object, AS_SAVED);
    return kind === 'Service' ? createService(resource, object, warn) : createOrReplace(resource, object);
  };
  const created = await write().catch((error: unknown) => {
    const isInvalid = ONCE_UNVALIDATED.includes(saved.kind ?? '') && hasReason(error, 'Invalid');
    if (!isInvalid && !(isReplaceablePod(saved) && hasReason(error, 'Forbidden'))) throw error;
    warn(`is left out: ${errorMessage(error)}`);
  });
  if (created) uids.set(saved.metadata.uid, created.metadata?.uid ?? '');
}

/** A Pod can outlive its classes, but can't be created without them. */
async function dropMissingClasses(
  client: Client,
  { spec }: Pod,
  { saved, warn }: { saved: Pod; warn: Warn },
): Promise<void> {
  // Its RuntimeClass may be what has kept a Pending Pod from running.
  const fields = saved.status?.phase === 'Pending' ? POD_CLASSES.slice(0, 1) : POD_CLASSES;
  for (const [field, type] of fields) {
    const name = spec?.[field];
    if (!name || (await client.resource<KubeObject>(type).get(name).catch(ignoring('not-found')))) continue;
    delete spec[field];
    warn(`loses its ${type.kind} ${name}, which does not exist`);
  }
}

/** Writing the object made this command the manager of every field, which would make Helm's next upgrade conflict. */
export async function restoreManagedFields(resource: Resource, { metadata = {} }: KubeObject): Promise<void> {
  const { name = '', managedFields = [{}] } = metadata;
  await resource.patch(name, { metadata: { managedFields } });
}

/** A saved object replaces one that every new Namespace gets, such as the default ServiceAccount. */
async function createOrReplace(resource: Resource, object: KubeObject): Promise<KubeObject> {
  return resource.create(object, AS_SAVED).catch((error: unknown) => {
    if (hasCode(error, 'exists') && resource.type.namespaced) return resource.update(object, AS_SAVED);
    throw error;
  });
}

/** A Service keeps its IP families if the host has them. */
async function createService(resource: Resource, service: Service, warn: Warn): Promise<KubeObject> {
  await vacate(resource, service);
  const asSaved = await createWithFreeAddresses(resource, service, warn).catch(ignoring('invalid'));
  if (asSaved) return asSaved;
  const { spec = {} } = service;
  const ipFamilyPolicy = spec.ipFamilyPolicy === 'RequireDualStack' ? 'PreferDualStack' : spec.ipFamilyPolicy;
  const anyFamily = { ...withAnyAddress(spec), ipFamilies: undefined, ipFamilyPolicy };
  const created: Service = await createWithFreeAddresses(resource, { ...service, spec: anyFamily }, warn);
  const [now, before] = [created.spec, spec].map((each) => each?.ipFamilies?.join(' and '));
  warn(`gets ${now} in place of ${before}, as this host has other IP families`);
  return created;
}

/**
 * Takes a built-in Service's name for a user's own, such as their `kube-dns`. The daemon would recreate a deleted one,
 * and only an ExternalName Service may take any cluster IP in an update.
 */
async function vacate(resource: Resource, { metadata }: Service): Promise<void> {
  if (!(await resource.get(metadata?.name ?? '').catch(ignoring('not-found')))) return;
  const placeholder: Service = { metadata, spec: { type: 'ExternalName', externalName: 'restoring.invalid' } };
  await resource.update(placeholder, AS_SAVED);
}

function withAnyAddress(spec: ServiceSpec): ServiceSpec {
  return spec.clusterIP === 'None' ? spec : { ...spec, clusterIP: undefined, clusterIPs: undefined };
}

/** A Service keeps its cluster IPs and node ports if they are free. */
async function createWithFreeAddresses(resource: Resource, service: Service, warn: Warn): Promise<KubeObject> {
  const { spec = {} } = service;
  const anyAddress = withAnyAddress(spec);
  const ports = spec.ports?.map((port) => ({ ...port, nodePort: undefined }));
  const attempt = (changed: Service['spec']): Promise<KubeObject> =>
    createOrReplace(resource, { ...service, spec: changed } as Service);
  const created =
    (await attempt(spec).catch(ignoring('invalid'))) ?? (await attempt(anyAddress).catch(ignoring('invalid')));
  if (created) return created;
  const renumbered = await attempt({ ...anyAddress, ports, healthCheckNodePort: undefined });
  warn(`gets other node ports, as its own are taken`);
  return renumbered;
}

/** A custom resource may have no status subresource. */
async function restoreStatus(resource: Resource, name: string, status: unknown): Promise<void> {
  const patched = await resource.patch(name, { status }, { subresource: 'status' }).catch(ignoring('not-found'));
  if (!patched) await resource.patch(name, { status });
}
