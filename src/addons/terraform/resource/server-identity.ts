// Records which API server a Pod is on. Variables such as KUBE_CONFIG_PATH choose the server, so another shell may
// reach a different one. Without this record, the plan would find the Pod missing there and create it again.
import { createHash } from 'node:crypto';
import { hostname } from 'node:os';
import { LxpodError } from '../../../base/errors.ts';
import { readSmallFile } from '../../../base/host/files.ts';
import { listEventsOf } from '../../../client/events.ts';
import { ignoreInaccessible } from '../../../client/status-error.ts';
import { NAMESPACES, type Pod } from '../../../kube/types/core.ts';
import { idOf, type Session } from '../client/session.ts';
import type { Attribute } from '../plugin/schema.ts';
import { stringAt, UNKNOWN, type Values } from '../plugin/values.ts';
import { storedName, storedUid } from './state.ts';

type ServerIdentity = {
  /** A URL, or the path of the local API's socket. */
  address: string;
  /** For the local API, whose socket has the same path on every host: the host name and a hash of the machine ID. */
  machine: string;
  /** The UID of the Namespace `kube-system`, which identifies a cluster. Empty if the credential may not read it. */
  cluster_uid: string;
};

export const SERVER_SCHEMA: Attribute = {
  type: ['object', { address: 'string', machine: 'string', cluster_uid: 'string' }],
  mode: 'computed',
  description: 'The API server that has the Pod.',
};

/** The `server` of a new Pod. A saved plan has the address, so Terraform refuses to apply it to another server. */
export function plannedServer({ settings }: Session): Values {
  return { address: settings.transport?.address ?? UNKNOWN, machine: UNKNOWN, cluster_uid: UNKNOWN };
}

/** Identifies the server that the provider is configured for. */
export async function currentServer(session: Session): Promise<ServerIdentity> {
  const namespaces = session.client.resource(NAMESPACES);
  const system = await session.request((signal) => namespaces.get('kube-system', { signal }).catch(ignoreInaccessible));
  return { ...currentAddress(session), cluster_uid: system?.metadata?.uid ?? '' };
}

/** Whether the provider is configured for the address that is in the state. */
export function isAtStoredAddress(session: Session, values: Values): boolean {
  const [stored, current] = [storedServer(values), currentAddress(session)];
  return stored?.address === current.address && stored.machine === current.machine;
}

/**
 * Gets the Pod by the name in the state; the result may have another UID. Throws if the provider is configured for a
 * different server than the one where the Pod was created.
 */
export async function findOnStoredServer(session: Session, values: Values): Promise<Pod | undefined> {
  const live = await session.find(storedName(values));
  const [uid, stored] = [storedUid(values), storedServer(values)];
  // A matching UID proves the server, whatever its address. An import has neither a UID nor a server yet.
  if (uid ? live?.metadata?.uid === uid : !stored) return live;
  const current = await currentServer(session);
  if ((stored && isSameServer(stored, current)) || (await hasEventsForPod(session, values))) return live;
  throw wrongServerError(values, stored, current);
}

function isSameServer(stored: ServerIdentity, current: ServerIdentity): boolean {
  const isSameAddress = stored.address === current.address && stored.machine === current.machine;
  // `lxpod reset` gives a host a new cluster UID and removes the old Pods, so the same socket is the same server. A new
  // cluster UID at the same URL may instead be a tunnel to another cluster.
  if (isSameAddress && stored.machine) return true;
  return stored.cluster_uid && current.cluster_uid ? stored.cluster_uid === current.cluster_uid : isSameAddress;
}

/** A deleted Pod's Events stay for a while, and prove that it was on this server. */
async function hasEventsForPod(session: Session, values: Values): Promise<boolean> {
  const uid = storedUid(values);
  if (!uid) return false;
  const pod = { kind: 'Pod', metadata: { ...storedName(values), uid } };
  const events = await session.request((signal) => listEventsOf(session.client, pod, signal).catch(ignoreInaccessible));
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

/** Unset just after an import, and in state of version 1, which HashiCorp's provider also writes. */
function storedServer(values: Values): ServerIdentity | undefined {
  return stringAt(values, 'server', 'address') ? (values.server as ServerIdentity) : undefined;
}

function currentAddress({ client, settings }: Session): Omit<ServerIdentity, 'cluster_uid'> {
  const { address } = client.transport;
  if (!settings.isLocal) return { address, machine: '' };
  // machine-id(5) asks applications not to expose the raw ID.
  const hash = createHash('sha256')
    .update(`lxpod ${readSmallFile('/etc/machine-id')}`)
    .digest('hex');
  return { address, machine: `${hostname()} (${hash.slice(0, 8)})` };
}
