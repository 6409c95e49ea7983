// The subresources that reach into a running Pod: log, exec, attach and portforward.
import { Readable } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import { errorMessage, hasCode } from '../../../base/errors.ts';
import { copyJson } from '../../../base/json.ts';
import type { LogOptions } from '../../../client/pod-access.ts';
import type { Upgrade } from '../../../client/streaming/httpstream/upgrade.ts';
import { serveReader } from '../../../client/streaming/httpstream/websocket-reader.ts';
import { servePortForward } from '../../../client/streaming/portforward.ts';
import { isPort } from '../../../client/streaming/protocol.ts';
import { serveRemoteCommand } from '../../../client/streaming/remotecommand.ts';
import { Field, formatFieldErrors } from '../../../kube/machinery/field.ts';
import type { Schema } from '../../../kube/machinery/schema/schema.ts';
import type { Pod } from '../../../kube/types/core.ts';
import { type KubeObject, omitEmpty } from '../../../kube/types/meta.ts';
import { validateAgainstSchema } from '../../../kube/validation/custom/schema.ts';
import { badRequest } from '../../errors.ts';
import { type AdmissionRequest, admit, afterCommit, type ObjectType } from '../../registry/admission.ts';
import { getObject } from '../../registry/operation.ts';
import { rawReply, type Reply, type ResourceContext } from '../request/context.ts';
import { toOperation, validateOptions } from '../request/options.ts';

/** Takes over the connection of a request that has been validated and admitted. */
export type Connector = (upgrade: Upgrade) => Promise<void>;

/** A PodExecOptions, PodAttachOptions or PodPortForwardOptions: the request's query, as admission sees and may change it. */
interface ConnectOptions extends KubeObject {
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
const EXEC = optionsType('PodExecOptions', { ...SESSION, command: { type: 'array', items: TEXT } });
const ATTACH = optionsType('PodAttachOptions', SESSION);
const PORT_FORWARD = optionsType('PodPortForwardOptions', { ports: { type: 'array', items: { type: 'integer' } } });

export function optionsType(kind: string, properties: Record<string, Schema>): ObjectType {
  return { apiVersion: 'v1', kind, schema: { type: 'object', properties } };
}

export async function connect(context: ResourceContext): Promise<Connector> {
  const operation = toOperation(context);
  const admitted = await admitConnect(context, ...readConnectOptions(context));
  const connector = createConnector(context, getObject(operation), admitted.object);
  await afterCommit(operation, admitted);
  return connector;
}

/** Admits a CONNECT, and returns the request with the options as admission has left them. */
export async function admitConnect<T extends KubeObject>(
  context: ResourceContext,
  type: ObjectType,
  fields: T,
): Promise<AdmissionRequest & { object: T }> {
  const options = copyJson({ apiVersion: type.apiVersion, kind: type.kind, ...fields });
  const admitted = await admit(toOperation(context), 'CONNECT', options, type);
  // A policy may have put a value of the wrong type into the options.
  const root = new Field<KubeObject>(admitted.object);
  validateAgainstSchema(root, type.schema);
  if (root.errors.length > 0)
    throw badRequest(`admission made the options unreadable: ${formatFieldErrors(root.errors)}`);
  return admitted;
}

/** As in Kubernetes, fields that are false or empty are left out. */
function readConnectOptions({ subresource, query }: ResourceContext): [ObjectType, ConnectOptions] {
  if (subresource === 'portforward') {
    const ports = query.all('ports').flatMap((list) => list.split(',').map(Number));
    if (!ports.every(isPort)) throw badRequest('ports must be numbers between 1 and 65535');
    return [PORT_FORWARD, { ports: omitEmpty(ports) }];
  }
  const [stdin, stdout, stderr, tty] = ['stdin', 'stdout', 'stderr', 'tty'].map((key) => query.flag(key) || undefined);
  const session = { stdin, stdout, stderr, tty, container: query.text('container') };
  if (subresource === 'attach') return [ATTACH, session];
  return [EXEC, { ...session, command: omitEmpty(query.all('command')) }];
}

function createConnector(context: ResourceContext, pod: Pod, options: ConnectOptions): Connector {
  const { name, subresource, onWarning } = context;
  const container = subresource === 'portforward' ? undefined : chooseContainer(pod, options.container);
  if (!pod.spec?.nodeName) throw badRequest(`pod ${name} does not have a host assigned`);
  const pods = context.pods();

  const { ports = [], command = [], stdin = false, stdout = false, stderr = false, tty = false } = options;
  if (container === undefined)
    return (upgrade) => servePortForward(upgrade, { ports, dial: (port) => pods.dial(pod, port), onWarning });
  const streams = { stdin, stdout, stderr: stderr && !tty, tty };
  if (!stdin && !stdout && !streams.stderr) throw badRequest('you must specify at least 1 of stdin, stdout, stderr');
  if (subresource === 'attach')
    return (upgrade) => serveRemoteCommand(upgrade, streams, () => pods.attach(pod, container, { stdin }));
  if (command.length === 0) throw badRequest('you must specify at least one command for the container');
  return (upgrade) => serveRemoteCommand(upgrade, streams, () => pods.exec(pod, container, { command, stdin, tty }));
}

export async function getLog(context: ResourceContext): Promise<Reply> {
  const log = await openLog(context);
  if (!log) return { ...rawReply('text/plain', ''), code: 204 };
  return { contentType: 'text/plain', stream: (response) => pipeline(log, response) };
}

/** Serves the log over a WebSocket, as browsers ask for it. */
export async function connectLog(context: ResourceContext): Promise<Connector> {
  const log = (await openLog(context)) ?? Readable.from([]);
  return (upgrade) => serveReader(upgrade, log).finally(() => log.destroy());
}

/** Returns undefined for a Pod that has no node yet. */
async function openLog(context: ResourceContext): Promise<Readable | undefined> {
  const options = readLogOptions(context);
  const pod: Pod = getObject(toOperation(context));
  const container = chooseContainer(pod, context.query.text('container'));
  if (!pod.spec?.nodeName) return undefined;
  try {
    return await context.pods().logs(pod, container, options);
  } catch (error) {
    throw hasCode(error, 'wrong-state', 'not-found') ? badRequest(errorMessage(error)) : error;
  }
}

function readLogOptions({ query, signal, name }: ResourceContext): LogOptions {
  const [tailLines, limitBytes] = [query.integer('tailLines'), query.integer('limitBytes')];
  const [sinceSeconds, sinceTime] = [query.integer('sinceSeconds'), query.text('sinceTime')];
  const sent = { tailLines, limitBytes, sinceSeconds, sinceTime, stream: query.text('stream') };
  validateOptions({ kind: 'PodLogOptions', name }, sent, (root) => {
    root.at('tailLines').atLeast(0);
    for (const key of ['limitBytes', 'sinceSeconds'] as const)
      if ((sent[key] ?? 1) < 1) root.at(key).invalid('must be greater than 0');
    root.at('sinceTime').match((text) => (Number.isNaN(Date.parse(text)) ? 'must be a time in RFC 3339' : undefined));
    if (sinceSeconds) root.get('sinceTime')?.forbidden('at most one of `sinceTime` or `sinceSeconds` may be specified');
    root.at('stream').oneOf(['All', 'Stderr', 'Stdout']);
    if ((sent.stream ?? 'All') !== 'All') root.get('tailLines')?.forbidden('it goes only with both streams');
  });
  const since = sinceSeconds ? Date.now() - 1000 * sinceSeconds : sinceTime ? Date.parse(sinceTime) : undefined;
  const [follow, previous, timestamps] = ['follow', 'previous', 'timestamps'].map((key) => query.flag(key));
  const stream = sent.stream === 'Stdout' ? 'stdout' : sent.stream === 'Stderr' ? 'stderr' : undefined;
  return { follow, previous, timestamps, stream, since, tailLines, limitBytes, signal };
}

function chooseContainer({ metadata: { name: pod } = {}, spec }: Pod, requested: string | undefined): string {
  const { containers = [], initContainers = [], ephemeralContainers = [] } = spec ?? {};
  const names = [...initContainers, ...containers, ...ephemeralContainers].map(({ name }) => name);
  const name = requested ?? (containers.length === 1 ? containers[0]?.name : undefined);
  if (name === undefined)
    throw badRequest(`a container name must be specified for pod ${pod}, choose one of: [${names.join(' ')}]`);
  if (!names.includes(name)) throw badRequest(`container ${name} is not valid for pod ${pod}`);
  return name;
}
