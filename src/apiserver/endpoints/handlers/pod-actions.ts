// A Pod's `binding` and `eviction` subresources. As in Kubernetes, admission sees the Binding or the Eviction, and not
// the change to the Pod that follows from it.
import { setConditions } from '../../../kube/machinery/conditions.ts';
import { budgetSelects, countDisruptions, isHealthy, selectedPods } from '../../../kube/machinery/disruption-budget.ts';
import type { Pod } from '../../../kube/types/core.ts';
import { type DeleteOptions, isDeleted, type KubeObject, withMetadata } from '../../../kube/types/meta.ts';
import { DISRUPTION_BUDGETS } from '../../../kube/types/object-key.ts';
import type { PodDisruptionBudget } from '../../../kube/types/policy.ts';
import { badRequest, conflict, notFound, statusError, SUCCESS } from '../../errors.ts';
import { admit, afterCommit, alreadyAdmitted, type ObjectType } from '../../registry/admission.ts';
import { deleteObject } from '../../registry/delete.ts';
import { getObject, objectKey, ownerLookup, type Registry } from '../../registry/operation.ts';
import { updateObject } from '../../registry/update.ts';
import { decodeBody } from '../request/body.ts';
import type { Reply, ResourceContext } from '../request/context.ts';
import { toWriteOperation, validateDeleteOptions } from '../request/options.ts';

type Binding = KubeObject & { target?: { name?: string } };
type Eviction = KubeObject & { deleteOptions?: DeleteOptions };

const BINDING = { apiVersion: 'v1', kind: 'Binding', schema: { $ref: 'io.k8s.api.core.v1.Binding' } };
const EVICTION = { apiVersion: 'policy/v1', kind: 'Eviction', schema: { $ref: 'io.k8s.api.policy.v1.Eviction' } };
const CREATED: Reply = { code: 201, body: { ...SUCCESS, code: 201 } };

/** Assigns a Pod to a node, which no update may do. */
export async function createBinding(context: ResourceContext): Promise<Reply> {
  const operation = toWriteOperation(context);
  const admitted = await admit(operation, 'CREATE', await readAction<Binding>(context, BINDING), BINDING);
  const { metadata, target } = admitted.object;
  if (!target?.name) throw badRequest('target.name: Required value');
  await context.registry.store.transact(objectKey(operation), async (transaction) => {
    const pod: Pod | undefined = transaction.current;
    if (!pod?.spec) throw notFound(operation.kind, operation.name);
    const reason = whyNotBindable(pod, metadata?.uid);
    if (reason) throw conflict({ group: '', plural: 'pods/binding' }, operation.name, reason);
    const bound = withCondition({ ...pod, spec: { ...pod.spec, nodeName: target.name } }, 'PodScheduled');
    if (!operation.dryRun) await transaction.put(bound);
  });
  await afterCommit(operation, admitted);
  return CREATED;
}

function whyNotBindable({ metadata, spec }: Pod, uid: string | undefined): string | undefined {
  if (uid && uid !== metadata?.uid)
    return `Precondition failed: UID in precondition: ${uid}, UID in object meta: ${metadata?.uid}`;
  if (metadata?.deletionTimestamp) return `pod ${metadata.name} is being deleted, cannot be assigned to a host`;
  if (spec?.nodeName) return `pod ${metadata?.name} is already assigned to node "${spec.nodeName}"`;
  if (spec?.schedulingGates) return `pod ${metadata?.name} has non-empty .spec.schedulingGates`;
  return undefined;
}

/** Deletes a Pod, unless that would violate its PodDisruptionBudget. */
export async function createEviction(context: ResourceContext): Promise<Reply> {
  const requested = toWriteOperation(context);
  const admitted = await admit(requested, 'CREATE', await readAction<Eviction>(context, EVICTION), EVICTION);
  const options = validateDeleteOptions(admitted.object.deleteOptions ?? {});
  const dryRun = requested.dryRun || options.dryRun !== undefined;
  const operation = alreadyAdmitted({ ...requested, dryRun, subresource: undefined });
  // A namespace's evictions run one at a time, so that two of them can't use the same allowed disruption.
  await context.registry.store.withLock(`evictions in ${operation.namespace}`, async () => {
    const pod: Pod = getObject(operation);
    checkBudget(context.registry, pod);
    // The dry run ensures that the Pod gets its condition only if the deletion can succeed.
    await deleteObject({ ...operation, dryRun: true }, options);
    if (dryRun) return;
    // This condition lets a Job's `podFailurePolicy` tell an eviction from a failure of the Pod itself.
    const cause = { reason: 'EvictionByEvictionAPI', message: 'Eviction API: evicting' };
    const onStatus = { ...operation, manager: undefined, subresource: 'status' };
    await updateObject(onStatus, (stored) => withCondition(stored, 'DisruptionTarget', cause));
    await deleteObject(operation, { ...options, preconditions: { uid: pod.metadata?.uid } });
  });
  await afterCommit(operation, admitted);
  return CREATED;
}

function checkBudget(registry: Registry, pod: Pod): void {
  if (isDeleted(pod) || ['Pending', 'Succeeded', 'Failed'].includes(pod.status?.phase ?? '')) return;
  const budgets: PodDisruptionBudget[] = registry.store.objects(DISRUPTION_BUDGETS);
  const [budget, second] = budgets.filter((each) => budgetSelects(each, pod));
  if (!budget) return;
  if (second) {
    const message = 'This pod has more than one PodDisruptionBudget, which the eviction subresource does not support.';
    throw statusError(500, 'InternalError', message);
  }
  const counts = countDisruptions(budget, selectedPods(budget, registry.store.entries('pods')), ownerLookup(registry));
  const { currentHealthy, desiredHealthy, disruptionsAllowed, failure } = counts;
  const isMet = desiredHealthy > 0 && currentHealthy >= desiredHealthy;
  const mayEvictUnhealthy = !isHealthy(pod) && (isMet || budget.spec?.unhealthyPodEvictionPolicy === 'AlwaysAllow');
  if (mayEvictUnhealthy || disruptionsAllowed > 0) return;
  const reason = failure
    ? `does not allow evicting pods currently because it failed sync: ${failure}`
    : `needs ${desiredHealthy} healthy pods and has ${currentHealthy} currently`;
  const causes = [{ reason: 'DisruptionBudget', message: `The disruption budget ${budget.metadata?.name} ${reason}` }];
  const message = "Cannot evict pod as it would violate the pod's disruption budget.";
  throw statusError(429, 'TooManyRequests', message, { causes });
}

async function readAction<T extends KubeObject>(context: ResourceContext, type: ObjectType): Promise<T> {
  const { apiVersion, kind, schema } = type;
  const sent = await decodeBody<T>(context, schema);
  if (sent.metadata?.name !== context.name) throw badRequest(`name in URL does not match name in ${kind} object`);
  return withMetadata({ ...sent, apiVersion, kind }, { namespace: context.namespace });
}

function withCondition(pod: Pod, type: string, cause?: { reason: string; message: string }): Pod {
  const conditions = setConditions(pod.status?.conditions, [{ type, status: 'True', ...cause }]);
  return { ...pod, status: { ...pod.status, conditions } };
}
