// What pod workers read from the API in the daemon: ConfigMaps, Secrets and ServiceAccount tokens.
import { randomUUID } from 'node:crypto';

import { ignoring, LxpodError } from '../../base/errors.ts';
import type { Change } from '../../client/cache/informer.ts';
import type { Client } from '../../client/client.ts';
import { Manager } from '../../client/controller/manager.ts';
import type { TokenRequest } from '../../kube/types/auth.ts';
import {
  CONFIG_MAPS,
  DEFAULT_SERVICE_ACCOUNT,
  PERSISTENT_VOLUMES,
  type PersistentVolume,
  type PersistentVolumeClaim,
  PVCS,
  SECRETS,
  SERVICE_ACCOUNTS,
} from '../../kube/types/core.ts';
import {
  getRootInstance,
  isRootPvc,
  newRootPv,
  newRootPvc,
  NOMINAL_ROOT_SIZE,
  rootPvcName,
} from '../../kube/types/kept-roots.ts';
import type { Stored } from '../../kube/types/meta.ts';
import type { StoredPod } from '../pod/spec.ts';
import type { ObjectRef, ObjectSource, RootClaimSource, RootToClaim, TokenSource } from './worker/context.ts';

/**
 * Provides ConfigMaps and Secrets. The informers only signal changes, and every read goes to the API. An informer may lag
 * behind the Pod informer, and a Pod must see every object that was applied before it.
 */
export async function createObjectSource(manager: Manager): Promise<ObjectSource> {
  const { client } = manager;
  const [configMaps, secrets] = await Promise.all([manager.informer(CONFIG_MAPS), manager.informer(SECRETS)]);
  return {
    inNamespace: (namespace) => ({
      configMap: (name) => client.resource(CONFIG_MAPS, namespace).get(name).catch(ignoring('not-found')),
      secret: (name) => client.resource(SECRETS, namespace).get(name).catch(ignoring('not-found')),
    }),
    subscribe(listener) {
      const notify = (kind: ObjectRef['kind'], { before, after }: Change<Stored>): void => {
        const { name, namespace = '' } = (after ?? before).metadata;
        listener({ kind, namespace, name });
      };
      const unsubscribes = [
        configMaps.subscribe((change) => notify('configMap', change)),
        secrets.subscribe((change) => notify('secret', change)),
      ];
      return () => unsubscribes.forEach((unsubscribe) => unsubscribe());
    },
  };
}

export function createTokenSource(client: Client): TokenSource {
  return {
    async request({ metadata: { name, namespace, uid }, spec }, { audience, expirationSeconds }) {
      const path = client
        .resource(SERVICE_ACCOUNTS, namespace)
        .path(spec.serviceAccountName ?? DEFAULT_SERVICE_ACCOUNT, 'token');
      const boundObjectRef = { apiVersion: 'v1', kind: 'Pod', name, uid };
      const body: TokenRequest = { spec: { audiences: audience ? [audience] : [], expirationSeconds, boundObjectRef } };
      const { status } = await client.json<Required<TokenRequest>>({ method: 'POST', path, body });
      return status.token;
    },
  };
}

interface Binding {
  readonly claim?: PersistentVolumeClaim;
  readonly volume?: PersistentVolume;
}

/**
 * Manages the PVCs of kept roots. It always reads from the API: a stale cache could miss a PVC, and start a Pod on a
 * fresh root.
 */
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

  /** Creates the PVC before its PersistentVolume, as a policy may reject the PVC. Each step is safe to repeat. */
  async ensureClaim(pod: StoredPod, root: RootToClaim): Promise<{ name: string; usualName: string }> {
    const { namespace, name: podName } = pod.metadata;
    const { container, instance, pool } = root;
    const usualName = rootPvcName(podName, container);
    // The fallback is for when the usual PVC already holds the root of an earlier Pod with this name.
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
    // Any user can name any volume in a PVC, so the binding only counts if the volume's `claimRef` points back.
    const { uid = claim?.metadata?.uid, ...reference } = volume?.spec?.claimRef ?? {};
    const isBound = reference.namespace === namespace && reference.name === name && uid === claim?.metadata?.uid;
    if (volume && !isBound)
      throw new LxpodError('wrong-state', `the volume of the claim ${name} is bound to another claim`);
    return { claim, volume };
  }
}

/** Whether the name is free: there is no PVC, or a crash left one whose volume was never created. */
function isAvailable({ claim, volume }: Binding): boolean {
  if (!claim) return true;
  return !volume && isRootPvc(claim) && claim.spec?.volumeName !== undefined && claim.status?.phase === 'Pending';
}

/** Converts an engine's size, such as `20GiB` or `500MB`, to a quantity, such as `20Gi` or `500M`. */
function toQuantity(size: string | undefined): string {
  return size && size !== '0' ? size.replace(/B$/, '') : NOMINAL_ROOT_SIZE;
}
