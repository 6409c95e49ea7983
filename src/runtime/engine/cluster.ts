// An engine may be one member of a cluster. Names are then shared by all members, while lxpod's data is on this one.
import { ignoring } from '../../base/errors.ts';
import type { Engine } from './engine.ts';

/** This machine's name, if the engine is a cluster. */
export async function clusterMember(engine: Engine, signal?: AbortSignal): Promise<string | undefined> {
  const { environment } = await engine.info(signal);
  return environment.server_clustered ? environment.server_name : undefined;
}

/** The API path, addressed to this machine's member of a cluster. */
export async function onThisMember(engine: Engine, path: string, signal?: AbortSignal): Promise<string> {
  const member = await clusterMember(engine, signal);
  return member === undefined ? path : withTarget(path, member);
}

/**
 * Creates a pool or a network. A cluster must first be told of it for each member, with `perMember`. It lists it as
 * pending until the last request, so a creation that was cut short can be repeated.
 */
export async function createOnAllMembers(
  engine: Engine,
  path: string,
  { perMember, rest }: { perMember: object; rest: object },
): Promise<void> {
  if ((await clusterMember(engine)) !== undefined) {
    const members = await engine.call<{ server_name: string }[]>('GET', '/1.0/cluster/members?recursion=1');
    // A member that knows of it already answers with an error. The last request names any member that is left out.
    for (const { server_name: member } of members)
      await engine
        .callAndWait('POST', withTarget(path, member), { body: perMember })
        .catch(ignoring('exists', 'failed'));
  }
  await engine.callAndWait('POST', path, { body: { ...perMember, ...rest } });
}

export function withTarget(path: string, member: string): string {
  return `${path}${path.includes('?') ? '&' : '?'}target=${encodeURIComponent(member)}`;
}
