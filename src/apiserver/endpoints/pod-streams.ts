// The subresources that reach into a running Pod.
import { pipeline } from 'node:stream/promises';
import { hasCode, errorMessage } from '../../base/errors.ts';
import type { LogOptions } from '../../client/pod-access.ts';
import { servePortForward } from '../../client/streaming/forward-serve.ts';
import { serveSession } from '../../client/streaming/session-serve.ts';
import type { Upgrade } from '../../client/streaming/upgrade.ts';
import type { Pod } from '../../kube/manifest/kinds.ts';
import { admit, afterCommit } from '../admission/chain.ts';
import { badRequest } from '../refusals.ts';
import { getObject } from '../registry/generic/operation.ts';
import type { Kind } from '../registry/kinds/served.ts';
import type { Reply, RequestContext } from './call.ts';
import { validateConnectOptions, type ConnectOptions, readConnectOptions } from './connect-options.ts';
import { validateOptions } from './parameters.ts';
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
    return (upgrade) => serveSession(upgrade, streams, () => pods.attach(pod, container, { stdin }));
  if (command.length === 0) throw badRequest('you must specify at least one command for the container');
  return (upgrade) => serveSession(upgrade, streams, () => pods.exec(pod, container, { command, stdin, tty }));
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
