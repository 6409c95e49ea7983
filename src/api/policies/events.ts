import { timestamp } from '../../client/types.ts';
import type { KubeObject } from '../../manifest/kinds.ts';
import { createObject } from '../objects/create.ts';
import type { Backend } from '../objects/operation.ts';
import { ownOperation } from '../objects/own-operation.ts';
import { readObject } from '../objects/read-object.ts';

const MAX_MESSAGE_LENGTH = 1024;

/** Leaves a Warning event for each message, which `describe` shows with the object. */
export async function recordViolations(
  backend: Backend,
  object: KubeObject,
  messages: readonly string[],
): Promise<void> {
  const { apiVersion, kind, metadata: { name, namespace, uid } = {} } = object;
  const record = (message: string): Promise<KubeObject> => {
    const operation = ownOperation(backend, { resource: 'events', namespace: namespace ?? 'default', name: '' });
    const event = {
      metadata: { generateName: 'policy-violation-' },
      involvedObject: { apiVersion, kind, namespace, name, uid },
      type: 'Warning',
      reason: 'PolicyViolation',
      message: message.slice(0, MAX_MESSAGE_LENGTH),
      source: { component: 'policy' },
      firstTimestamp: timestamp(),
      lastTimestamp: timestamp(),
      count: 1,
    };
    return createObject(operation, readObject(operation, event, 'body'));
  };
  await Promise.all(messages.map(record));
}
