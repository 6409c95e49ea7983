// The `scale` subresource: a small object of its own kind that stands for a workload's `replicas`.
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
import { type KubeObject, PATCH_TYPES } from '../../../kube/types/meta.ts';
import { mergeApply, readIntent } from '../../registry/apply.ts';
import { readObject } from '../../registry/decode.ts';
import type { Kind } from '../../registry/kinds.ts';
import { updatedManagedFields } from '../../registry/managed-fields.ts';
import { getObject, type Operation } from '../../registry/operation.ts';
import type { Scaling } from '../../registry/strategies/strategy.ts';
import { WORKLOAD_SCALING } from '../../registry/strategies/workloads.ts';
import { type Projection, updateObject } from '../../registry/update.ts';
import { readBody, readJson } from '../request/body.ts';
import type { Reply, RequestContext } from '../request/context.ts';
import { negotiateView } from './view.ts';
import { isApply, readPatch, toOperation, toWriteOperation } from './write.ts';

const TYPE = { kind: 'Scale', apiVersion: 'autoscaling/v1' };
const SCHEMA = { $ref: 'io.k8s.api.autoscaling.v1.Scale' };

function scaleKind(kind: Kind): Kind {
  return { ...kind, ...TYPE, version: 'v1', schema: SCHEMA, strategy: { subresources: { scale: (_, sent) => sent } } };
}

function toScale({ strategy }: Kind, object: KubeObject): Scale {
  const { name, namespace, uid, resourceVersion, creationTimestamp } = object.metadata ?? {};
  const {
    specReplicas: wanted,
    statusReplicas: present,
    selector,
  } = (strategy.scaling ?? WORKLOAD_SCALING).getScale(strategy.fromStorage?.(object) ?? object);
  return {
    ...TYPE,
    metadata: { name, namespace, uid, resourceVersion, creationTimestamp },
    spec: wanted ? { replicas: wanted } : {},
    status: { replicas: present, ...(selector !== undefined && { selector }) },
  };
}

export function getScale(context: RequestContext, kind: Kind): Reply {
  return { body: negotiateView(context, scaleKind(kind)).one(toScale(kind, getObject(toOperation(context, kind)))) };
}

export async function updateScale(context: RequestContext, kind: Kind): Promise<Reply> {
  const operation = toWriteOperation(context, kind, 'UpdateOptions');
  const scale = readObject({ ...operation, kind: scaleKind(kind) }, await readBody(context, SCHEMA), 'body');
  return writeScale(context, operation, () => scale);
}

export async function patchScale(context: RequestContext, kind: Kind): Promise<Reply> {
  const operation = toWriteOperation(context, kind, 'PatchOptions');
  const onScale = { ...operation, kind: scaleKind(kind) };
  if (!isApply(context)) return writeScale(context, operation, await readPatch(context, onScale));
  const intent = readIntent(onScale, await readJson(context, [PATCH_TYPES.apply]));
  const force = context.parameters.flag('force');
  return writeScale(context, { ...operation, hasManagedFields: true }, (old) =>
    mergeApply(onScale, { intent, old }, { force }),
  );
}

async function writeScale(
  context: RequestContext,
  operation: Operation,
  change: (scale: Scale) => Scale,
): Promise<Reply> {
  const { kind } = operation;
  const view = negotiateView(context, scaleKind(kind));
  const scaling = kind.strategy.scaling ?? WORKLOAD_SCALING;
  const [from, to] = [placeOfReplicas(kind, scaling), placeOfReplicas(scaleKind(kind), WORKLOAD_SCALING)];
  const asScale: Projection = {
    type: scaleKind(kind),
    project: (object) => toScale(kind, object),
    merge: (object, { spec }: Scale) => scaling.withReplicas(object, spec?.replicas ?? 0),
  };
  const resize = (stored: KubeObject): KubeObject => {
    const old = withManagedFields(toScale(kind, stored), toSubresourceEntries(getManagedFields(stored), { from, to }));
    const { metadata: { uid, resourceVersion, managedFields } = {}, spec: { replicas = 0 } = {} } = change(old);
    // A Scale leaves out a zero, so that nobody owns it.
    const sent = { metadata: { managedFields }, spec: replicas ? { replicas } : {} };
    const owners = updatedManagedFields({ ...operation, kind: scaleKind(kind) }, sent, old);
    const resized = scaling.withReplicas(
      { ...stored, metadata: { ...stored.metadata, uid, resourceVersion } },
      replicas,
    );
    return withManagedFields(resized, toParentEntries(getManagedFields(stored), owners, from));
  };
  const written = await updateObject({ ...operation, hasManagedFields: true }, resize, asScale);
  return { body: view.one(toScale(kind, written)) };
}

function placeOfReplicas({ apiVersion, schema }: Kind, scaling: Scaling): VersionedField {
  return { apiVersion, field: toFieldSet({ value: scaling.withReplicas({}, 1), topology: Topology.ofObject(schema) }) };
}
