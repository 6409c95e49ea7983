// The `scale` subresource: a small object of its own kind that stands for a workload's `replicas`.
import { type Scale, selectorOf } from '../../client/workloads.ts';
import type { KubeObject } from '../../manifest/kinds.ts';
import { formatLabelSelector } from '../../manifest/selector.ts';
import type { Scaling } from '../kinds/behaviour.ts';
import type { Kind } from '../kinds/served.ts';
import { getObject, type Operation } from '../objects/operation.ts';
import { readObject } from '../objects/read-object.ts';
import { updateObject } from '../objects/update.ts';
import { readBody } from './body.ts';
import type { Answer, Call } from './call.ts';
import { chooseView } from './view.ts';
import { operationOf, readPatch, writeOperation } from './write.ts';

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
  return { ...kind, ...TYPE, version: 'v1', schema: SCHEMA, behaviour: {} };
}

function scaleOf({ behaviour }: Kind, object: KubeObject): Scale {
  const { name, namespace, uid, resourceVersion, creationTimestamp } = object.metadata ?? {};
  const { wanted, present, selector } = (behaviour.scaling ?? WORKLOAD).measure(behaviour.present?.(object) ?? object);
  return {
    ...TYPE,
    metadata: { name, namespace, uid, resourceVersion, creationTimestamp },
    spec: wanted ? { replicas: wanted } : {},
    status: { replicas: present, selector },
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
  return write(call, operation, await readPatch(call, { ...operation, kind: scaleKind(kind) }));
}

async function write(call: Call, operation: Operation, change: (scale: Scale) => Scale): Promise<Answer> {
  const { kind } = operation;
  const view = chooseView(call, scaleKind(kind));
  const written = await updateObject(operation, (stored) => {
    const { metadata: { uid, resourceVersion } = {}, spec } = change(scaleOf(kind, stored));
    const metadata = { ...stored.metadata, uid, resourceVersion };
    return (kind.behaviour.scaling ?? WORKLOAD).resize({ ...stored, metadata }, spec?.replicas ?? 0);
  });
  return { body: view.one(scaleOf(kind, written)) };
}
