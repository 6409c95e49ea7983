import { publishRoot, type PublishSource } from '../../../addons/adopt/publish.ts';
import { LxpodError } from '../../../base/errors.ts';
import type { Client } from '../../../client/client.ts';
import { RestMapper } from '../../../client/rest-mapper.ts';
import type { StoredPod } from '../../../node/pod/spec.ts';
import { connectToEngine } from '../../../runtime/service/snapshots.ts';
import { printTable } from '../../cli/printers/tab-writer.ts';
import { findAttachablePod } from '../../cli/resource/pods.ts';
import { runTask, untilInterrupted } from '../backup/task.ts';

export interface PublishFlags {
  readonly namespace?: string;
  readonly container?: string;
}

export async function publishImage(reference: string, name: string, flags: PublishFlags): Promise<void> {
  const { namespace = 'default', container } = flags;
  const alias = name.replace(/^local\//, '');
  // Kubelet accepts only such names, and a tag would make it an OCI image's.
  if (!/^[a-z0-9]+([._/-][a-z0-9]+)*$/.test(alias) || alias.length > 200) {
    const rule = 'it must be lowercase letters and digits, joined by ".", "_", "/" or "-", with no tag';
    throw new LxpodError('usage', `${JSON.stringify(name)} cannot be the name of a system image: ${rule}`);
  }
  await untilInterrupted((signal) =>
    runTask(namespace, signal, async (task) => {
      const source = await findSource(task.client, reference, { namespace, container });
      const fingerprint = await publishRoot(task, await connectToEngine(task.paths), { source, alias });
      printTable([[`sha256:${fingerprint}`, `local/${alias}`]]);
    }),
  );
}

async function findSource(
  client: Client,
  reference: string,
  { namespace, container }: PublishFlags & { namespace: string },
): Promise<PublishSource> {
  const [, claim] = /^(?:pvc|persistentvolumeclaims?)\/(.+)$/i.exec(reference) ?? [];
  if (claim && container !== undefined) throw new LxpodError('usage', '-c is for a Pod, not for a claim');
  if (claim) return { claim };
  const { pod } = await findAttachablePod({ client, discovery: new RestMapper(client) }, reference, namespace);
  return { pod: pod as StoredPod, container };
}
