// The `scale` subresource, which reads and writes an object's replicas as a small object of the kind Scale.
import {
  getManagedFields,
  toParentEntries,
  toSubresourceEntries,
  type VersionedField,
  withManagedFields,
} from '../../../kube/machinery/managed-fields/entries.ts';
import { toFieldSet } from '../../../kube/machinery/managed-fields/merge.ts';
import { Topology } from '../../../kube/machinery/managed-fields/topology.ts';
import type { Scale } from '../../../kube/types/apps.ts';
import { type KubeObject, withMetadata } from '../../../kube/types/meta.ts';
import { SCALE_COLUMNS } from '../../printers/autoscaling.ts';
import { mergeApply } from '../../registry/apply.ts';
import { convertOne } from '../../registry/conversion.ts';
import type { Kind } from '../../registry/kinds.ts';
import { updatedManagedFields } from '../../registry/managed-fields.ts';
import { getObject, type Operation, toVersion } from '../../registry/operation.ts';
import type { Scaling, Strategy } from '../../registry/strategies/strategy.ts';
import { WORKLOAD_SCALING } from '../../registry/strategies/workloads.ts';
import { type UpdateFunction, updateObject } from '../../registry/update.ts';
import { readSentObject } from '../request/body.ts';
import type { Reply, ResourceContext } from '../request/context.ts';
import { isApply, toOperation, toWriteOperation } from '../request/options.ts';
import { negotiateView } from './view.ts';
import { readApply, readPatch } from './write.ts';

const TYPE = { kind: 'Scale', apiVersion: 'autoscaling/v1' };
const SCHEMA = { $ref: 'io.k8s.api.autoscaling.v1.Scale' };

export async function getScale(context: ResourceContext): Promise<Reply> {
  const view = negotiateView({ ...context, kind: scaleKind(context.kind) });
  return { body: view.one(toScale(context.kind, await convertOne(context.kind, getObject(toOperation(context))))) };
}

export async function updateScale(context: ResourceContext): Promise<Reply> {
  const operation = toWriteOperation(context);
  const scale = await readSentObject(context, onScale(operation));
  return writeScale(context, operation, () => scale);
}

export async function patchScale(context: ResourceContext): Promise<Reply> {
  const operation = toWriteOperation(context);
  if (!isApply(context)) return writeScale(context, operation, await readPatch(context, onScale(operation)));
  const apply = await readApply(context, onScale(operation));
  const change = (old: Scale): Promise<Scale> => mergeApply(onScale(operation), apply, old);
  return writeScale(context, { ...operation, hasManagedFields: true }, change);
}

/** Applies `change` to the object's Scale, and writes the replicas and their field managers back to the object. */
async function writeScale(context: ResourceContext, operation: Operation, change: UpdateFunction): Promise<Reply> {
  const { kind } = operation;
  const view = negotiateView({ ...context, kind: scaleKind(kind) });
  const { withReplicas } = scalingOf(kind);
  const [from, to] = [replicasField(operation), replicasField(onScale(operation))];
  const resize = async (stored: KubeObject): Promise<KubeObject> => {
    const old = withManagedFields(toScale(kind, stored), toSubresourceEntries(getManagedFields(stored), { from, to }));
    const scale: Scale = await change(old);
    const { metadata: { uid, resourceVersion, managedFields } = {}, spec: { replicas = 0 } = {} } = scale;
    // A Scale omits zero replicas, so the field then has no manager.
    const sent = { metadata: { managedFields }, spec: replicas ? { replicas } : {} };
    const managers = await updatedManagedFields(onScale(operation), sent, old);
    const resized = withReplicas(withMetadata(stored, { uid, resourceVersion }), replicas);
    return withManagedFields(resized, toParentEntries(getManagedFields(stored), managers, from));
  };
  const written = await updateObject({ ...operation, hasManagedFields: true }, resize, {
    type: scaleKind(kind),
    project: (object) => toScale(kind, object),
    merge: (object, { spec }: Scale) => withReplicas(object, spec?.replicas ?? 0),
  });
  return { body: view.one(toScale(kind, await convertOne(kind, written))) };
}

function scaleKind(kind: Kind): Kind {
  const strategy: Strategy = { columns: SCALE_COLUMNS, subresources: { scale: (_, sent) => sent } };
  return { ...kind, ...TYPE, version: 'v1', schema: SCHEMA, strategy };
}

function onScale(operation: Operation): Operation {
  return { ...operation, kind: scaleKind(operation.kind) };
}

/** A Scale has its own replicas in the same fields as a workload. */
function scalingOf({ strategy }: Kind): Scaling {
  return strategy.scaling ?? WORKLOAD_SCALING;
}

function toScale(kind: Kind, object: KubeObject): Scale {
  const { name, namespace, uid, resourceVersion, creationTimestamp } = object.metadata ?? {};
  const { specReplicas, statusReplicas, selector } = scalingOf(kind).getScale(toVersion(kind, object));
  return {
    ...TYPE,
    metadata: { name, namespace, uid, resourceVersion, creationTimestamp },
    spec: specReplicas ? { replicas: specReplicas } : {},
    status: { replicas: statusReplicas, ...(selector !== undefined && { selector }) },
  };
}

/** With a conversion webhook, each version may have its replicas at another path. */
function replicasField({ kind, registry }: Operation): VersionedField {
  const fieldIn: VersionedField['fieldIn'] = (apiVersion) => {
    const version = (kind.strategy.converter && registry.kinds.unconverted(kind.name, apiVersion)) ?? kind;
    return toFieldSet({ value: scalingOf(version).withReplicas({}, 1), topology: Topology.ofObject(version.schema) });
  };
  return { apiVersion: kind.apiVersion, fieldIn };
}
