// The `scale` subresource: a small object of its own kind that stands for a workload's `replicas`.
import { type Scale, selectorOf } from '../../client/workloads.ts';
import type { KubeObject } from '../../manifest/kinds.ts';
import { formatLabelSelector } from '../../manifest/selector.ts';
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

function scaleKind(kind: Kind): Kind {
  return { ...kind, ...TYPE, version: 'v1', schema: SCHEMA, behaviour: {} };
}

function scaleOf(object: Scalable): Scale {
  const { name, namespace, uid, resourceVersion, creationTimestamp } = object.metadata ?? {};
  return {
    ...TYPE,
    metadata: { name, namespace, uid, resourceVersion, creationTimestamp },
    spec: object.spec?.replicas ? { replicas: object.spec.replicas } : {},
    status: { replicas: object.status?.replicas ?? 0, selector: formatLabelSelector(selectorOf(object)) },
  };
}

export function getScale(call: Call, kind: Kind): Answer {
  return { body: chooseView(call, scaleKind(kind)).one(scaleOf(getObject(operationOf(call, kind)))) };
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
  const view = chooseView(call, scaleKind(operation.kind));
  const written = await updateObject(operation, (stored: Scalable): Scalable => {
    const { metadata: { uid, resourceVersion } = {}, spec } = change(scaleOf(stored));
    const metadata = { ...stored.metadata, uid, resourceVersion };
    return { ...stored, metadata, spec: { ...stored.spec, replicas: spec?.replicas ?? 0 } };
  });
  return { body: view.one(scaleOf(written)) };
}
