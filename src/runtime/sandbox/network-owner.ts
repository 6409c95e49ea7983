// A system container can configure only a network that its own user namespace owns. So the network of a Pod that may get
// one belongs to a user namespace. The kernel gives the user who made that namespace all capabilities in it, also from
// outside, so the containers that have the host's users must be kept from becoming that user.
import type { SandboxConfig } from '../config.ts';
import type { SandboxRecord } from '../records.ts';

/** Far above any real user. Each Pod gets its own, as the kernel counts some resources for a namespace's owner. */
const FIRST_OWNER_UID = 0x7000_0000;

export function hasUserNamespace({ idMap, hostNetwork, noSystemContainers }: SandboxConfig): boolean {
  return idMap !== undefined || !(hostNetwork || noSystemContainers);
}

/** The user who makes the Pod's user namespace, if it has one. */
export function networkOwnerUid({ id, config }: Pick<SandboxRecord, 'id' | 'config'>): number | undefined {
  return hasUserNamespace(config) ? FIRST_OWNER_UID + Number.parseInt(id.slice(0, 6), 16) : undefined;
}
