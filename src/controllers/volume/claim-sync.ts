// Takes a claim from Pending to Bound. Each step can be repeated, so a crash between any two loses nothing.
import { LxpodError } from '../../base/errors.ts';
import { normalEvent, warningEvent } from '../../client/controller/plan.ts';
import type { Pod } from '../../kube/manifest/kinds.ts';
import { compareQuantities, quantityValue } from '../../kube/manifest/quantity.ts';
import { isDeleted, oldestFirst, type Stored } from '../../kube/types/object-meta.ts';
import { isRootClaim } from '../../kube/types/root-claims.ts';
import {
  CLAIM_PROTECTION,
  claimNamesOf,
  CLAIMS,
  classOf,
  DEFAULT_CLASS,
  PERSISTENT_VOLUMES,
  PROVISIONER,
  type StorageClass,
} from '../../kube/types/storage.ts';
import {
  type Claim,
  hasVanished,
  poolVolumeOf,
  release,
  setStatus,
  type Storage,
  update,
  type Volume,
  volumeObjectFor,
} from './context.ts';
import { labelFor } from './label.ts';
import { bestVolume, capacityOf, isReservedFor, mismatchOf, requestOf } from './matching.ts';

/** Throws, with the reason, while the claim can't have what it asks for. */
export async function syncClaim(storage: Storage, claim: Claim): Promise<void> {
  if (isDeleted(claim)) {
    // A Pod that has no node yet will get none while the claim is being deleted, and so must not hold that up.
    const isInUse = usersOf(storage, claim).some(({ spec }) => spec?.nodeName);
    return isInUse ? undefined : release(storage, CLAIMS, claim, CLAIM_PROTECTION);
  }
  const { volumeName } = claim.spec ?? {};
  if (!volumeName) return findVolume(storage, claim);

  const volume = storage.volumes.get(volumeName);
  if (claim.status?.phase === 'Pending') {
    // A kept root's claim is made just before its volume.
    if (!volume && isRootClaim(claim)) return undefined;
    const mismatch = volume ? mismatchOf(volume, claim) : 'it does not exist';
    if (!volume || mismatch) throw refusal(`Cannot bind to requested volume "${volumeName}": ${mismatch}`);
    return bind(storage, claim, volume);
  }
  if (!volume) return lose(storage, claim, 'ClaimLost', 'Bound claim has lost its PersistentVolume');
  // A PersistentVolume that was lost and has been applied again.
  if (!volume.spec?.claimRef && !mismatchOf(volume, claim)) return bind(storage, claim, volume);
  if (!isReservedFor(volume, claim))
    return lose(storage, claim, 'ClaimMisbound', `Its volume ${volumeName} is bound to another claim`);
  await report(storage, claim, hasVanished(volume) ? volume : await grown(storage, claim, volume));
}

/** The claim is bound again if its volume returns. */
async function lose(storage: Storage, claim: Claim, reason: string, message: string): Promise<void> {
  if (claim.status?.phase === 'Lost') return;
  await setStatus(storage, CLAIMS, claim, { phase: 'Lost' });
  storage.events.record(claim, warningEvent(reason, message));
}

function usersOf({ pods }: Storage, { metadata: { name, namespace } }: Claim): Pod[] {
  const living = pods
    .list(namespace)
    .filter(({ status }) => status?.phase !== 'Succeeded' && status?.phase !== 'Failed');
  return living.filter((pod) => claimNamesOf(pod).includes(name));
}

async function findVolume(storage: Storage, claim: Claim): Promise<void> {
  const className = classOf(claim);
  const defaults = storage.classes.list().filter(({ metadata }) => metadata.annotations?.[DEFAULT_CLASS] === 'true');
  const newest = defaults.sort(
    (a, b) => Number(a.provisioner !== PROVISIONER) - Number(b.provisioner !== PROVISIONER) || oldestFirst(b, a),
  )[0];
  if (className === undefined && newest) {
    return findVolume(
      storage,
      await update(storage, CLAIMS, { ...claim, spec: { ...claim.spec, storageClassName: newest.metadata.name } }),
    );
  }

  const storageClass = className ? storage.classes.get(className) : undefined;
  if (storageClass?.volumeBindingMode === 'WaitForFirstConsumer' && usersOf(storage, claim).length === 0) return;
  const volume = bestVolume(claim, storage.volumes.list());
  if (volume) return bind(storage, claim, volume);
  // An empty volume in the place of the claim's own would look like lost data.
  const own = storage.volumes.list().find((each) => poolVolumeOf(each) && isReservedFor(each, claim));
  if (own)
    throw refusal(
      `the volume ${own.metadata.name} is kept for this claim, but cannot serve it: ${mismatchOf(own, claim)}`,
    );
  if (!className) throw refusal('no persistent volumes available for this claim and no storage class is set');
  if (!storageClass) throw refusal(`storageclass.storage.k8s.io "${className}" not found`);
  await bind(storage, claim, await provision(storage, claim, storageClass));
}

/** Makes only the PersistentVolume, so that there is a record of the engine's volume before there is one. */
async function provision(storage: Storage, claim: Claim, storageClass: Stored<StorageClass>): Promise<Volume> {
  const { provisioner, reclaimPolicy, mountOptions, parameters: { pool: asked, ...others } = {} } = storageClass;
  const { accessModes, volumeMode, selector, dataSource, dataSourceRef } = claim.spec ?? {};
  if (provisioner !== PROVISIONER)
    throw refusal(`no volume fits, and lxpod does not have the provisioner "${provisioner}"`);
  const unsupported = Object.entries({
    'volumeMode: Block': volumeMode === 'Block',
    'a selector': selector,
    'a data source': dataSource ?? dataSourceRef,
    mountOptions,
    [`the parameter ${Object.keys(others)[0]}`]: Object.keys(others).length > 0,
  }).find(([, given]) => given);
  if (unsupported) throw refusal(`${PROVISIONER} cannot make a volume with ${unsupported[0]}`);

  const name = `pvc-${claim.metadata.uid}`;
  const { pool, path } = await storage.pools.place(name, asked);
  const object = volumeObjectFor({ pool, name, claim: claim.metadata.uid }, path, {
    accessModes,
    capacity: { storage: requestOf(claim) },
    claimRef: referenceTo(claim),
    persistentVolumeReclaimPolicy: reclaimPolicy,
    storageClassName: storageClass.metadata.name,
  });
  return storage.manager.write({ verb: 'create', type: PERSISTENT_VOLUMES, object });
}

async function bind(storage: Storage, claim: Claim, chosen: Volume): Promise<void> {
  const volume = await update(storage, PERSISTENT_VOLUMES, {
    ...chosen,
    spec: { ...chosen.spec, claimRef: referenceTo(claim) },
  });
  const onPool = poolVolumeOf(volume);
  const bound = { ...claim, spec: { ...claim.spec, volumeName: volume.metadata.name } };
  // Once the claim names its volume, that has been made, and must not be made again.
  if (onPool?.claim === claim.metadata.uid && !claim.spec?.volumeName) {
    await storage.pools.ensure(onPool, quantityValue(capacityOf(volume)));
    await storage.pools.label(onPool, labelFor(volume, bound));
    storage.events.record(
      claim,
      normalEvent('ProvisioningSucceeded', `Successfully provisioned volume ${onPool.name}`),
    );
  }
  await report(storage, await update(storage, CLAIMS, bound), volume);
}

async function grown(storage: Storage, claim: Claim, volume: Volume): Promise<Volume> {
  const wanted = requestOf(claim);
  if (compareQuantities(wanted, capacityOf(volume)) <= 0) return volume;
  const onPool = poolVolumeOf(volume);
  if (!onPool || !(onPool.instance ?? storage.classes.get(classOf(claim) ?? '')?.allowVolumeExpansion)) {
    throw refusal(
      'only dynamically provisioned pvc can be resized and the storageclass that provisions the pvc must support resize',
    );
  }
  await storage.pools.resize(onPool, quantityValue(wanted));
  storage.events.record(claim, normalEvent('VolumeResizeSuccessful', `Resized volume ${onPool.name} to ${wanted}`));
  return update(storage, PERSISTENT_VOLUMES, { ...volume, spec: { ...volume.spec, capacity: { storage: wanted } } });
}

async function report(storage: Storage, claim: Claim, volume: Volume): Promise<void> {
  if (hasVanished(volume))
    return lose(storage, claim, 'ClaimLost', `Bound claim has lost its data: ${volume.status?.message}`);
  const { accessModes, capacity } = volume.spec ?? {};
  await setStatus(storage, PERSISTENT_VOLUMES, volume, { phase: 'Bound' });
  await setStatus(storage, CLAIMS, claim, { phase: 'Bound', accessModes, capacity });
}

function referenceTo({
  apiVersion,
  kind,
  metadata: { name, namespace, uid },
}: Claim): NonNullable<Volume['spec']>['claimRef'] {
  return { apiVersion, kind, name, namespace, uid };
}

function refusal(message: string): LxpodError {
  return new LxpodError('invalid', message);
}
