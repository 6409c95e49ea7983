// The subresources that reach into a running Pod.
import { pipeline } from 'node:stream/promises';

import { errorMessage, hasCode } from '../../../base/errors.ts';
import type { LogOptions } from '../../../client/pod-access.ts';
import type { Upgrade } from '../../../client/streaming/httpstream/upgrade.ts';
import { servePortForward } from '../../../client/streaming/portforward.ts';
import { isPort } from '../../../client/streaming/protocol.ts';
import { serveRemoteCommand } from '../../../client/streaming/remotecommand.ts';
import { Field, formatFieldErrors } from '../../../kube/machinery/field.ts';
import type { Schema } from '../../../kube/machinery/schema/schema.ts';
import type { Pod } from '../../../kube/types/core.ts';
import type { KubeObject } from '../../../kube/types/meta.ts';
import { validateAgainstSchema } from '../../../kube/validation/custom/schema.ts';
import { badRequest } from '../../errors.ts';
import { admit, afterCommit, type ObjectType } from '../../registry/admission-chain.ts';
import type { Kind } from '../../registry/kinds.ts';
import { getObject, withoutUndefined } from '../../registry/operation.ts';
import type { Reply, RequestContext } from '../request/context.ts';
import { validateOptions } from '../request/parameters.ts';
import { toOperation } from './write.ts';

/** Takes over a connection whose request has been found in order. */
export type Connector = (upgrade: Upgrade) => Promise<void>;

export async function getLog(context: RequestContext, kind: Kind): Promise<Reply> {
  const options = readLogOptions(context);
  const pod: Pod = getObject(toOperation(context, kind));
  const container = chooseContainer(pod, context.parameters.text('container'));
  if (!pod.spec?.nodeName)
    return { code: 204, contentType: 'text/plain', stream: async (response) => void response.end() };
  const text = await context
    .pods()
    .logs(pod, container, options)
    .catch((error: unknown) => {
      throw hasCode(error, 'wrong-state', 'not-found') ? badRequest(errorMessage(error)) : error;
    });
  return { contentType: 'text/plain', stream: (response) => pipeline(text, response) };
}

export async function connect(context: RequestContext, kind: Kind): Promise<Connector> {
  const operation = toOperation(context, kind);
  const { type, options } = readConnectOptions(context);
  const admitted = await admit(operation, { operation: 'CONNECT', object: options }, type);
  validateConnectOptions(admitted.object, type);
  const connector = connectorFor(context, getObject(operation), admitted.object);
  await afterCommit(operation, admitted);
  return connector;
}

function connectorFor(context: RequestContext, pod: Pod, options: ConnectOptions): Connector {
  const { info, onWarning } = context;
  const container = info.subresource === 'portforward' ? undefined : chooseContainer(pod, options.container);
  if (!pod.spec?.nodeName) throw badRequest(`pod ${info.name} does not have a host assigned`);
  const pods = context.pods();

  const { ports = [], command = [], stdin = false, stdout = false, stderr = false, tty = false } = options;
  if (container === undefined)
    return (upgrade) => servePortForward(upgrade, { ports, dial: (port) => pods.dial(pod, port), onWarning });
  const streams = { stdin, stdout, stderr: stderr && !tty, tty };
  if (!stdin && !stdout && !streams.stderr) throw badRequest('you must specify at least 1 of stdin, stdout, stderr');
  if (info.subresource === 'attach')
    return (upgrade) => serveRemoteCommand(upgrade, streams, () => pods.attach(pod, container, { stdin }));
  if (command.length === 0) throw badRequest('you must specify at least one command for the container');
  return (upgrade) => serveRemoteCommand(upgrade, streams, () => pods.exec(pod, container, { command, stdin, tty }));
}

function chooseContainer({ metadata, spec }: Pod, requested: string | undefined): string {
  const { containers = [], initContainers = [], ephemeralContainers = [] } = spec ?? {};
  const names = [...initContainers, ...containers, ...ephemeralContainers].map(({ name }) => name);
  const name = requested ?? (containers.length === 1 ? containers[0]?.name : undefined);
  if (name === undefined) {
    throw badRequest(
      `a container name must be specified for pod ${metadata?.name}, choose one of: [${names.join(' ')}]`,
    );
  }
  if (!names.includes(name)) throw badRequest(`container ${name} is not valid for pod ${metadata?.name}`);
  return name;
}

function readLogOptions({ parameters, signal, info }: RequestContext): LogOptions {
  const sent = {
    tailLines: parameters.integer('tailLines'),
    limitBytes: parameters.integer('limitBytes'),
    sinceSeconds: parameters.integer('sinceSeconds'),
    sinceTime: parameters.text('sinceTime'),
    stream: parameters.text('stream'),
  };
  const { tailLines, limitBytes, sinceSeconds, sinceTime } = validateOptions(
    { kind: 'PodLogOptions', name: info.name },
    sent,
    (options) => {
      options.at('tailLines').atLeast(0);
      for (const key of ['limitBytes', 'sinceSeconds'] as const) {
        if ((sent[key] ?? 1) < 1) options.at(key).invalid('must be greater than 0');
      }
      options
        .at('sinceTime')
        .match((text) => (Number.isNaN(Date.parse(text)) ? 'must be a time in RFC 3339' : undefined));
      if (sent.sinceSeconds)
        options.get('sinceTime')?.forbidden('at most one of `sinceTime` or `sinceSeconds` may be specified');
      options.at('stream').oneOf(['All', 'Stderr', 'Stdout']);
      if ((sent.stream ?? 'All') !== 'All') options.get('tailLines')?.forbidden('it goes only with both streams');
    },
  );
  const since = sinceSeconds ? Date.now() - 1000 * sinceSeconds : sinceTime ? Date.parse(sinceTime) : undefined;
  const [follow, previous, timestamps] = ['follow', 'previous', 'timestamps'].map((name) => parameters.flag(name));
  const stream = sent.stream === 'Stdout' ? 'stdout' : sent.stream === 'Stderr' ? 'stderr' : undefined;
  return { follow, previous, timestamps, stream, since, tailLines, limitBytes, signal };
}

// The query of an exec, an attach or a port-forward, as the object that admission is shown and may change.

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
