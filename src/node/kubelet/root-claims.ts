import { randomUUID } from 'node:crypto';
import { ignoring, LxpodError } from '../../base/errors.ts';
import type { Client } from '../../client/client.ts';
import { PERSISTENT_VOLUMES, type PersistentVolume, type PersistentVolumeClaim, PVCS } from '../../kube/types/core.ts';
import {
  getRootInstance,
  isRootPvc,
  newRootPv,
  newRootPvc,
  NOMINAL_ROOT_SIZE,
  rootPvcName,
} from '../../kube/types/kept-roots.ts';
import type { StoredPod } from '../pod/spec.ts';
import type { RootClaimSource, RootToClaim } from './worker/context.ts';

interface Binding {
  readonly claim?: PersistentVolumeClaim;
  readonly volume?: PersistentVolume;
}

/** The claims of kept roots. They are read from the API each time, as a stale "there is none" would mean a fresh root. */
export class RootClaims implements RootClaimSource {
  readonly #client: Client;

  constructor(client: Client) {
    this.#client = client;
  }

  async findInstance(pod: StoredPod, name: string): Promise<string | undefined> {
    const binding = await this.#readBinding(pod, name);
    if (isAvailable(binding)) return undefined;
    const instance = binding.volume && getRootInstance(binding.volume);
    if (instance) return instance;
    const problem =
      binding.volume || !isRootPvc(binding.claim ?? {}) ? 'was not made for a kept root' : 'has lost its volume';
    throw new LxpodError('wrong-state', `the claim ${name} ${problem}`);
  }

  /** The claim comes first, as policies may refuse it. Each step is safe to repeat. */
  async ensureClaim(pod: StoredPod, root: RootToClaim): Promise<{ name: string; usualName: string }> {
    const { namespace, name: podName } = pod.metadata;
    const { container, instance, pool } = root;
    const usualName = rootPvcName(podName, container);
    // If an earlier Pod's root has that claim, this one needs another.
    const fallbackName = rootPvcName(podName, container, `root-${instance.slice(instance.lastIndexOf('-') + 1)}`);
    for (const name of [usualName, fallbackName]) {
      const binding = await this.#readBinding(pod, name);
      if (binding.volume && getRootInstance(binding.volume) === instance) return { name, usualName };
      if (!isAvailable(binding)) continue;
      const wanted = {
        name,
        pod: pod.metadata,
        container,
        volumeName: `pvc-${randomUUID()}`,
        size: toQuantity(root.size),
      };
      const claim = binding.claim ?? (await this.#client.resource(PVCS, namespace).create(newRootPvc(wanted)));
      const volume = newRootPv(claim, { instance, pool, claimUid: claim.metadata?.uid });
      await this.#client.resource(PERSISTENT_VOLUMES).create(volume);
      return { name, usualName };
    }
    throw new LxpodError('exists', `the claims ${usualName} and ${fallbackName} both hold something else`);
  }

  async #readBinding({ metadata: { namespace } }: StoredPod, name: string): Promise<Binding> {
    const missing = ignoring('not-found');
    const claim = await this.#client.resource(PVCS, namespace).get(name).catch(missing);
    const volumeName = claim?.spec?.volumeName;
    const volume = volumeName
      ? await this.#client.resource(PERSISTENT_VOLUMES).get(volumeName).catch(missing)
      : undefined;
    // Anyone can name a volume in a claim, so it counts only if it names the claim in turn.
    const { uid = claim?.metadata?.uid, ...reference } = volume?.spec?.claimRef ?? {};
    const isBound = reference.namespace === namespace && reference.name === name && uid === claim?.metadata?.uid;
    if (volume && !isBound)
      throw new LxpodError('wrong-state', `the volume of the claim ${name} is bound to another claim`);
    return { claim, volume };
  }
}

/** Whether there is no claim, or only one that was made just before a crash. */
function isAvailable({ claim, volume }: Binding): boolean {
  if (!claim) return true;
  return !volume && isRootPvc(claim) && claim.spec?.volumeName !== undefined && claim.status?.phase === 'Pending';
}

/** The engines write `20GiB` and `500MB` for Kubernetes' `20Gi` and `500M`. */
function toQuantity(size: string | undefined): string {
  return size && size !== '0' ? size.replace(/B$/, '') : NOMINAL_ROOT_SIZE;
}
