// The `scale` subresource: a small object of its own kind that stands for a workload's `replicas`.
import { claimsOf } from '../../kube/manifest/apply/intent.ts';
import { entriesOf, withEntries } from '../../kube/manifest/apply/managers.ts';
import { type Place, project, writeBack } from '../../kube/manifest/apply/projection.ts';
import { Topology } from '../../kube/manifest/apply/topology.ts';
import type { KubeObject } from '../../kube/manifest/kinds.ts';
import { formatLabelSelector } from '../../kube/manifest/selector.ts';
import { PATCH_TYPES } from '../../kube/types/types.ts';
import { type Scale, selectorOf } from '../../kube/types/workloads.ts';
import { applied, readIntent } from '../registry/generic/apply.ts';
import { managersAfter } from '../registry/generic/managed-fields.ts';
import { getObject, type Operation } from '../registry/generic/operation.ts';
import { readObject } from '../registry/generic/read-object.ts';
import { type Projection, updateObject } from '../registry/generic/update.ts';
import type { Scaling } from '../registry/kinds/behaviour.ts';
import type { Kind } from '../registry/kinds/served.ts';
import { readBody, readJson } from './body.ts';
import type { Answer, Call } from './call.ts';
import { chooseView } from './view.ts';
import { isApply, operationOf, readPatch, writeOperation } from './write.ts';

type Scalable = KubeObject & { spec?: { replicas?: number }; status?: { replicas?: number } };

const TYPE = { kind: 'Scale', apiVersion: 'autoscaling/v1' };
const SCHEMA = { $ref: 'io.k8s.api.autoscaling.v1.Scale' };

const WORKLOAD: Scaling = {
  measure: (object: Scalable) => ({
    wanted: object.spec?.replicas ?? 0,
    present: object.status?.replicas ?? 0,
    selector: formatLabelSelector(selectorOf(object)),
  }),
  resize: (object: Scalable, replicas): Scalable => ({ ...object, spec: { ...object.spec, replicas } }),
};

function scaleKind(kind: Kind): Kind {
  return { ...kind, ...TYPE, version: 'v1', schema: SCHEMA, behaviour: { parts: { scale: (_, sent) => sent } } };
}

function scaleOf({ behaviour }: Kind, object: KubeObject): Scale {
  const { name, namespace, uid, resourceVersion, creationTimestamp } = object.metadata ?? {};
  const { wanted, present, selector } = (behaviour.scaling ?? WORKLOAD).measure(behaviour.present?.(object) ?? object);
  return {
    ...TYPE,
    metadata: { name, namespace, uid, resourceVersion, creationTimestamp },
    spec: wanted ? { replicas: wanted } : {},
    status: { replicas: present, ...(selector !== undefined && { selector }) },
  };
}

export function getScale(call: Call, kind: Kind): Answer {
  return { body: chooseView(call, scaleKind(kind)).one(scaleOf(kind, getObject(operationOf(call, kind)))) };
}

export async function updateScale(call: Call, kind: Kind): Promise<Answer> {
  const operation = writeOperation(call, kind, 'UpdateOptions');
  const scale = readObject({ ...operation, kind: scaleKind(kind) }, await readBody(call, SCHEMA), 'body');
  return write(call, operation, () => scale);
}

export async function patchScale(call: Call, kind: Kind): Promise<Answer> {
  const operation = writeOperation(call, kind, 'PatchOptions');
  const onScale = { ...operation, kind: scaleKind(kind) };
  if (!isApply(call)) return write(call, operation, await readPatch(call, onScale));
  const intent = readIntent(onScale, await readJson(call, [PATCH_TYPES.apply]));
  const force = call.parameters.flag('force');
  return write(call, { ...operation, hasManagers: true }, (old) => applied(onScale, { intent, old }, { force }));
}

async function write(call: Call, operation: Operation, change: (scale: Scale) => Scale): Promise<Answer> {
  const { kind } = operation;
  const view = chooseView(call, scaleKind(kind));
  const scaling = kind.behaviour.scaling ?? WORKLOAD;
  const [from, to] = [placeOfReplicas(kind, scaling), placeOfReplicas(scaleKind(kind), WORKLOAD)];
  const asScale: Projection = {
    type: scaleKind(kind),
    project: (object) => scaleOf(kind, object),
    merge: (object, { spec }: Scale) => scaling.resize(object, spec?.replicas ?? 0),
  };
  const resize = (stored: KubeObject): KubeObject => {
    const old = withEntries(scaleOf(kind, stored), project(entriesOf(stored), { from, to }));
    const { metadata: { uid, resourceVersion, managedFields } = {}, spec: { replicas = 0 } = {} } = change(old);
    // A Scale leaves out a zero, so that nobody owns it.
    const sent = { metadata: { managedFields }, spec: replicas ? { replicas } : {} };
    const owners = managersAfter({ ...operation, kind: scaleKind(kind) }, sent, old);
    const resized = scaling.resize({ ...stored, metadata: { ...stored.metadata, uid, resourceVersion } }, replicas);
    return withEntries(resized, writeBack(entriesOf(stored), owners, from));
  };
  const written = await updateObject({ ...operation, hasManagers: true }, resize, asScale);
  return { body: view.one(scaleOf(kind, written)) };
}

function placeOfReplicas({ apiVersion, schema }: Kind, scaling: Scaling): Place {
  return { apiVersion, field: claimsOf({ value: scaling.resize({}, 1), topology: Topology.ofObject(schema) }) };
}
