// The query of an exec, an attach or a port-forward, as the object that admission is shown and may change.
import { isPort } from '../../client/streaming/protocol.ts';
import { validateAgainstSchema } from '../../kube/manifest/custom/check-custom.ts';
import { formatFieldErrors } from '../../kube/manifest/fault.ts';
import { Field } from '../../kube/manifest/field.ts';
import type { KubeObject } from '../../kube/manifest/kinds.ts';
import type { Schema } from '../../kube/manifest/schema/schema.ts';
import type { ObjectType } from '../admission/chain.ts';
import { badRequest } from '../refusals.ts';
import { withoutUndefined } from '../registry/generic/operation.ts';
import type { RequestContext } from './call.ts';

/** A PodExecOptions, PodAttachOptions or PodPortForwardOptions. As in Kubernetes, what is false or empty is left out. */
export interface ConnectOptions extends KubeObject {
  stdin?: boolean;
  stdout?: boolean;
  stderr?: boolean;
  tty?: boolean;
  container?: string;
  command?: string[];
  ports?: number[];
}

const [FLAG, TEXT] = [{ type: 'boolean' }, { type: 'string' }];
const SESSION = { stdin: FLAG, stdout: FLAG, stderr: FLAG, tty: FLAG, container: TEXT };

function optionsType(kind: string, properties: Record<string, Schema>): ObjectType {
  return { apiVersion: 'v1', kind, schema: { type: 'object', properties } };
}

const EXEC = optionsType('PodExecOptions', { ...SESSION, command: { type: 'array', items: TEXT } });
const ATTACH = optionsType('PodAttachOptions', SESSION);
const PORT_FORWARD = optionsType('PodPortForwardOptions', { ports: { type: 'array', items: { type: 'integer' } } });

/** Throws if admission has put a value of the wrong type into the options. */
export function validateConnectOptions(options: ConnectOptions, { schema }: ObjectType): void {
  const root = new Field(options);
  validateAgainstSchema(root, schema);
  if (root.errors.length > 0)
    throw badRequest(`admission made the options unreadable: ${formatFieldErrors(root.errors)}`);
}

export function readConnectOptions({ info, parameters }: RequestContext): {
  type: ObjectType;
  options: ConnectOptions;
} {
  const read = (type: ObjectType, fields: ConnectOptions): { type: ObjectType; options: ConnectOptions } => ({
    type,
    options: withoutUndefined({ apiVersion: type.apiVersion, kind: type.kind, ...fields }),
  });
  const unlessEmpty = <T>(list: T[]): T[] | undefined => (list.length > 0 ? list : undefined);
  if (info.subresource === 'portforward') {
    const ports = parameters.all('ports').flatMap((list) => list.split(',').map(Number));
    if (!ports.every(isPort)) throw badRequest('ports must be numbers between 1 and 65535');
    return read(PORT_FORWARD, { ports: unlessEmpty(ports) });
  }
  const [stdin, stdout, stderr, tty] = ['stdin', 'stdout', 'stderr', 'tty'].map(
    (name) => parameters.flag(name) || undefined,
  );
  const session = { stdin, stdout, stderr, tty, container: parameters.text('container') };
  if (info.subresource === 'attach') return read(ATTACH, session);
  return read(EXEC, { ...session, command: unlessEmpty(parameters.all('command')) });
}
