// Takes a claim from Pending to Bound. Each step can be repeated, so a crash between any two loses nothing.
import { LxpodError } from '../../base/errors.ts';
import { normalEvent, warningEvent } from '../../client/controller/plan.ts';
import { compareQuantities, quantityValue } from '../../kube/machinery/quantity.ts';
import { PERSISTENT_VOLUMES, type Pod, PVCS } from '../../kube/types/core.ts';
import { isRootPvc } from '../../kube/types/kept-roots.ts';
import { PROVISIONER } from '../../kube/types/lxpod.ts';
import { isDeleted, oldestFirst, type Stored } from '../../kube/types/object-meta.ts';
import {
  DEFAULT_CLASS_ANNOTATION,
  getStorageClassName,
  PVC_PROTECTION,
  type StorageClass,
} from '../../kube/types/storage.ts';
import {
  hasVanished,
  newPersistentVolume,
  podsUsing,
  poolVolumeOf,
  removeFinalizer,
  setStatus,
  type StoredPv,
  type StoredPvc,
  update,
  type VolumeContext,
} from './context.ts';
import { labelFor } from './label.ts';
import { capacityOf, findBestMatch, findMismatch, isReservedFor, requestOf } from './matching.ts';

/** Throws, with the reason, while the claim can't have what it asks for. */
export async function syncClaim(context: VolumeContext, pvc: StoredPvc): Promise<void> {
  if (isDeleted(pvc)) {
    // A Pod that has no node yet will get none while the claim is being deleted, and so must not hold that up.
    const isInUse = livePodsUsing(context, pvc).some(({ spec }) => spec?.nodeName);
    return isInUse ? undefined : removeFinalizer(context, PVCS, pvc, PVC_PROTECTION);
  }
  const { volumeName } = pvc.spec ?? {};
  if (!volumeName) return syncUnboundClaim(context, pvc);

  const pv = context.pvs.get(volumeName);
  if (pvc.status?.phase === 'Pending') {
    // A kept root's claim is made just before its volume.
    if (!pv && isRootPvc(pvc)) return undefined;
    const mismatch = pv ? findMismatch(pv, pvc) : 'it does not exist';
    if (!pv || mismatch) throw invalid(`Cannot bind to requested volume "${volumeName}": ${mismatch}`);
    return bind(context, pvc, pv);
  }
  if (!pv) return markLost(context, pvc, 'ClaimLost', 'Bound claim has lost its PersistentVolume');
  // A PersistentVolume that was lost and has been applied again.
  if (!pv.spec?.claimRef && !findMismatch(pv, pvc)) return bind(context, pvc, pv);
  if (!isReservedFor(pv, pvc))
    return markLost(context, pvc, 'ClaimMisbound', `Its volume ${volumeName} is bound to another claim`);
  await updatePhases(context, pvc, hasVanished(pv) ? pv : await expand(context, pvc, pv));
}

/** The claim is bound again if its volume returns. */
async function markLost(context: VolumeContext, pvc: StoredPvc, reason: string, message: string): Promise<void> {
  if (pvc.status?.phase === 'Lost') return;
  await setStatus(context, PVCS, pvc, { phase: 'Lost' });
  context.recorder.record(pvc, warningEvent(reason, message));
}

function livePodsUsing({ pods }: VolumeContext, pvc: StoredPvc): Pod[] {
  return podsUsing(pods, pvc).filter(({ status }) => status?.phase !== 'Succeeded' && status?.phase !== 'Failed');
}

async function syncUnboundClaim(context: VolumeContext, pvc: StoredPvc): Promise<void> {
  const className = getStorageClassName(pvc);
  const defaults = context.classes
    .list()
    .filter(({ metadata }) => metadata.annotations?.[DEFAULT_CLASS_ANNOTATION] === 'true');
  const newest = defaults.sort(
    (a, b) => Number(a.provisioner !== PROVISIONER) - Number(b.provisioner !== PROVISIONER) || oldestFirst(b, a),
  )[0];
  if (className === undefined && newest) {
    return syncUnboundClaim(
      context,
      await update(context, PVCS, { ...pvc, spec: { ...pvc.spec, storageClassName: newest.metadata.name } }),
    );
  }

  const storageClass = className ? context.classes.get(className) : undefined;
  if (storageClass?.volumeBindingMode === 'WaitForFirstConsumer' && livePodsUsing(context, pvc).length === 0) return;
  const pv = findBestMatch(pvc, context.pvs.list());
  if (pv) return bind(context, pvc, pv);
  // An empty volume in the place of the claim's own would look like lost data.
  const own = context.pvs.list().find((each) => poolVolumeOf(each) && isReservedFor(each, pvc));
  if (own)
    throw invalid(
      `the volume ${own.metadata.name} is kept for this claim, but cannot serve it: ${findMismatch(own, pvc)}`,
    );
  if (!className) throw invalid('no persistent volumes available for this claim and no storage class is set');
  if (!storageClass) throw invalid(`storageclass.storage.k8s.io "${className}" not found`);
  await bind(context, pvc, await provision(context, pvc, storageClass));
}

/** Makes only the PersistentVolume, so that there is a record of the engine's volume before there is one. */
async function provision(
  context: VolumeContext,
  pvc: StoredPvc,
  storageClass: Stored<StorageClass>,
): Promise<StoredPv> {
  const { provisioner, reclaimPolicy, mountOptions, parameters: { pool: requested, ...others } = {} } = storageClass;
  const { accessModes, volumeMode, selector, dataSource, dataSourceRef } = pvc.spec ?? {};
  if (provisioner !== PROVISIONER)
    throw invalid(`no volume fits, and lxpod does not have the provisioner "${provisioner}"`);
  const unsupported = Object.entries({
    'volumeMode: Block': volumeMode === 'Block',
    'a selector': selector,
    'a data source': dataSource ?? dataSourceRef,
    mountOptions,
    [`the parameter ${Object.keys(others)[0]}`]: Object.keys(others).length > 0,
  }).find(([, given]) => given);
  if (unsupported) throw invalid(`${PROVISIONER} cannot make a volume with ${unsupported[0]}`);

  const name = `pvc-${pvc.metadata.uid}`;
  const { pool, path } = await context.pools.place(name, requested);
  const object = newPersistentVolume({ pool, name, claim: pvc.metadata.uid }, path, {
    accessModes,
    capacity: { storage: requestOf(pvc) },
    claimRef: referenceTo(pvc),
    persistentVolumeReclaimPolicy: reclaimPolicy,
    storageClassName: storageClass.metadata.name,
  });
  return context.manager.write({ verb: 'create', type: PERSISTENT_VOLUMES, object });
}

async function bind(context: VolumeContext, pvc: StoredPvc, chosen: StoredPv): Promise<void> {
  const pv = await update(context, PERSISTENT_VOLUMES, {
    ...chosen,
    spec: { ...chosen.spec, claimRef: referenceTo(pvc) },
  });
  const poolVolume = poolVolumeOf(pv);
  const bound = { ...pvc, spec: { ...pvc.spec, volumeName: pv.metadata.name } };
  // Once the claim names its volume, that has been made, and must not be made again.
  if (poolVolume?.claim === pvc.metadata.uid && !pvc.spec?.volumeName) {
    await context.pools.ensure(poolVolume, quantityValue(capacityOf(pv)));
    await context.pools.label(poolVolume, labelFor(pv, bound));
    context.recorder.record(
      pvc,
      normalEvent('ProvisioningSucceeded', `Successfully provisioned volume ${poolVolume.name}`),
    );
  }
  await updatePhases(context, await update(context, PVCS, bound), pv);
}

async function expand(context: VolumeContext, pvc: StoredPvc, pv: StoredPv): Promise<StoredPv> {
  const wanted = requestOf(pvc);
  if (compareQuantities(wanted, capacityOf(pv)) <= 0) return pv;
  const poolVolume = poolVolumeOf(pv);
  if (
    !poolVolume ||
    !(poolVolume.instance ?? context.classes.get(getStorageClassName(pvc) ?? '')?.allowVolumeExpansion)
  ) {
    throw invalid(
      'only dynamically provisioned pvc can be resized and the storageclass that provisions the pvc must support resize',
    );
  }
  await context.pools.resize(poolVolume, quantityValue(wanted));
  context.recorder.record(pvc, normalEvent('VolumeResizeSuccessful', `Resized volume ${poolVolume.name} to ${wanted}`));
  return update(context, PERSISTENT_VOLUMES, { ...pv, spec: { ...pv.spec, capacity: { storage: wanted } } });
}

async function updatePhases(context: VolumeContext, pvc: StoredPvc, pv: StoredPv): Promise<void> {
  if (hasVanished(pv))
    return markLost(context, pvc, 'ClaimLost', `Bound claim has lost its data: ${pv.status?.message}`);
  const { accessModes, capacity } = pv.spec ?? {};
  await setStatus(context, PERSISTENT_VOLUMES, pv, { phase: 'Bound' });
  await setStatus(context, PVCS, pvc, { phase: 'Bound', accessModes, capacity });
}

function referenceTo({
  apiVersion,
  kind,
  metadata: { name, namespace, uid },
}: StoredPvc): NonNullable<StoredPv['spec']>['claimRef'] {
  return { apiVersion, kind, name, namespace, uid };
}

function invalid(message: string): LxpodError {
  return new LxpodError('invalid', message);
}
