import { type KubeObject, timestamp } from '../../../kube/types/meta.ts';
import { createObject } from '../../registry/create.ts';
import { readObject } from '../../registry/decode.ts';
import { internalOperation, type Registry } from '../../registry/operation.ts';

const MAX_MESSAGE_LENGTH = 1024;

/** Leaves a Warning event for each message, which `describe` shows with the object. */
export async function recordViolations(
  registry: Registry,
  object: KubeObject,
  messages: readonly string[],
): Promise<void> {
  const { apiVersion, kind, metadata: { name, namespace, uid } = {} } = object;
  const record = (message: string): Promise<KubeObject> => {
    const operation = internalOperation(registry, { resource: 'events', namespace: namespace ?? 'default', name: '' });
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
