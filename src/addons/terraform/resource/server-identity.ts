// Which API server a Pod is on. Variables such as KUBE_CONFIG_PATH choose the server, so the next shell may reach another
// one. That server has no such Pod, and unless the state can tell, the plan makes the Pod again there.
import { createHash } from 'node:crypto';
import { hostname } from 'node:os';
import { LxpodError } from '../../../base/errors.ts';
import { readSmallFile } from '../../../base/host/files.ts';
import { listEventsOf } from '../../../client/events.ts';
import { hasReason } from '../../../client/status-error.ts';
import { NAMESPACES, type Pod } from '../../../kube/types/core.ts';
import { idOf, type RequestOptions, type Session } from '../client/session.ts';
import type { Attribute } from '../plugin/schema.ts';
import { stringAt, UNKNOWN, type Values } from '../plugin/values.ts';
import { storedName, storedUid } from './state.ts';

type ServerIdentity = {
  /** A URL, or the path of the local API's socket. */
  address: string;
  /** For the local API, its host's name and a hash of its machine ID, as a socket has the same path on every host. */
  machine: string;
  /** The UID of the Namespace `kube-system`, which is as old as the cluster. Empty if the credential can't read it. */
  cluster_uid: string;
};

export const SERVER_SCHEMA: Attribute = {
  type: ['object', { address: 'string', machine: 'string', cluster_uid: 'string' }],
  mode: 'computed',
  description: 'The API server that has the Pod.',
};

/** For a new Pod. With the address in a saved plan, Terraform refuses to apply that plan to another server. */
export function plannedServer({ settings }: Session): Values {
  return { address: settings.transport?.address ?? UNKNOWN, machine: UNKNOWN, cluster_uid: UNKNOWN };
}

/** The server that the provider's settings lead to. */
export async function currentServer(session: Session, requestOptions?: RequestOptions): Promise<ServerIdentity> {
  const namespaces = session.client.resource(NAMESPACES);
  const system = await session.request(
    (signal) => namespaces.get('kube-system', { signal }).catch(ignoreDenied),
    requestOptions,
  );
  return { ...currentAddress(session), cluster_uid: system?.metadata?.uid ?? '' };
}

/** Whether the settings lead to the address that the state has. */
export function isAtStoredAddress(session: Session, values: Values): boolean {
  const [stored, current] = [storedServer(values), currentAddress(session)];
  return stored?.address === current.address && stored.machine === current.machine;
}

/**
 * The Pod that has the state's name, which may be another with that name, or nothing. It throws unless this is the
 * server that the state's Pod was made on.
 */
export async function findOnStoredServer(
  session: Session,
  values: Values,
  requestOptions?: RequestOptions,
): Promise<Pod | undefined> {
  const live = await session.find(storedName(values), requestOptions);
  const [uid, stored] = [storedUid(values), storedServer(values)];
  // The Pod itself is proof, at whatever address. An import has neither a UID nor a server yet.
  if (uid ? live?.metadata?.uid === uid : !stored) return live;
  const current = await currentServer(session, requestOptions);
  if ((stored && isSameServer(stored, current)) || (await hasEventsForPod(session, values, requestOptions)))
    return live;
  throw wrongServerError(values, stored, current);
}

function isSameServer(stored: ServerIdentity, current: ServerIdentity): boolean {
  const isSameAddress = stored.address === current.address && stored.machine === current.machine;
  // `lxpod reset` gives a machine a new cluster, and has removed the old one's Pods. Behind a URL, a new cluster may as
  // well be the far end of another tunnel.
  if (isSameAddress && stored.machine) return true;
  return stored.cluster_uid && current.cluster_uid ? stored.cluster_uid === current.cluster_uid : isSameAddress;
}

/** A Pod's Events outlast it for a while. */
async function hasEventsForPod(session: Session, values: Values, requestOptions?: RequestOptions): Promise<boolean> {
  const uid = storedUid(values);
  if (!uid) return false;
  const pod = { kind: 'Pod', metadata: { ...storedName(values), uid } };
  const events = await session.request(
    (signal) => listEventsOf(session.client, pod, signal).catch(ignoreDenied),
    requestOptions,
  );
  return events?.some(({ involvedObject }) => involvedObject.uid === uid) ?? false;
}

function wrongServerError(values: Values, stored: ServerIdentity | undefined, current: ServerIdentity): LxpodError {
  const pod = `the Pod ${idOf(storedName(values))}`;
  const isSameUrl = stored?.address === current.address && !stored.machine;
  const nameOf = ({ address, machine, cluster_uid: uid }: ServerIdentity): string =>
    machine ? `the local API of ${machine} at ${address}` : isSameUrl ? `the cluster ${uid} at ${address}` : address;
  const message = stored
    ? `${pod} was made on ${nameOf(stored)}, but the provider now leads to ${nameOf(current)}`
    : `${pod} is not on ${nameOf(current)}, and its state is too old to say which server it was made on`;
  const hint =
    'Set config_path or host, or KUBE_CONFIG_PATH or the other KUBE_* variables, as they were when the Pod was made; for the local API, unset them. If the Pod or its server is gone, or to make a new Pod here, remove this resource from the state with `tofu state rm`, which deletes no Pod.';
  return new LxpodError('wrong-state', message, { hint });
}

/** None just after an import, and in state of version 1, which HashiCorp's provider writes too. */
function storedServer(values: Values): ServerIdentity | undefined {
  return stringAt(values, 'server', 'address') ? (values.server as ServerIdentity) : undefined;
}

function currentAddress({ client, settings }: Session): Omit<ServerIdentity, 'cluster_uid'> {
  const { address } = client.transport;
  if (!settings.isLocal) return { address, machine: '' };
  // systemd asks that the machine ID is not shown as it is.
  const hash = createHash('sha256')
    .update(`lxpod ${readSmallFile('/etc/machine-id')}`)
    .digest('hex');
  return { address, machine: `${hostname()} (${hash.slice(0, 8)})` };
}

function ignoreDenied(error: unknown): undefined {
  if (!hasReason(error, 'Forbidden', 'NotFound')) throw error;
}
