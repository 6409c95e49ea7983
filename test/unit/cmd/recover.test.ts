import fc from 'fast-check';
import { expect, test } from 'vitest';
import { planRecovery } from '../../../src/cmd/commands/recover/plan.ts';
import { newPersistentVolume } from '../../../src/controllers/volume/context.ts';

const owned = (uid) => (uid ? { ownerReferences: [{ uid }] } : {});
const claim = (name, uid, owner) => ({
  metadata: { namespace: 'shop', name, uid, creationTimestamp: uid, ...owned(owner) },
  spec: { volumeName: `pvc-${uid}` },
});
const volumeOf = ({ metadata: { namespace, name, uid } }) =>
  newPersistentVolume({ pool: 'p', name: `pvc-${uid}`, claim: uid }, '/data', {
    claimRef: { namespace, name, uid },
    persistentVolumeReclaimPolicy: 'Delete',
  });
const pod = (name, uid, owner) => ({
  metadata: { namespace: 'shop', name, uid, resourceVersion: '9', ...owned(owner) },
});
const found = (each) => ({ volume: volumeOf(each), claim: each, hasRecord: true });
const stored = (resource, object, status = { phase: 'Bound' }) => [
  `${resource}/${object.metadata.namespace ?? ''}/${object.metadata.name}`,
  { ...object, status },
];
const bound = (each) => [stored('persistentvolumeclaims', each), stored('persistentvolumes', volumeOf(each))];
const namespace = (more) => stored('namespaces', { metadata: { name: 'shop', uid: 'n', ...more } });

const CLAIMS = [claim('plain', 'c2'), claim('data-db-0', 'c3', 'set'), claim('job-scratch', 'c4', 'p2')];
const PODS = [pod('db-0', 'p1', 'set'), pod('job', 'p2')];
const SET = stored('statefulsets.apps', { metadata: { namespace: 'shop', name: 'db', uid: 'set' } });
const PRESENT = [namespace(), SET, ...CLAIMS.flatMap(bound), ...PODS.map((each) => stored('pods', each))];
/** Earlier objects of the same names, in a Namespace that was being deleted. */
const PAST = [
  namespace({ deletionTimestamp: 'then' }),
  ...bound(claim('plain', 'c1')),
  stored('pods', pod('job', 'p0')),
];

function recovered(findings) {
  const salvaged = new Map(findings.salvaged);
  const { writes, warnings } = planRecovery({ pods: [], ...findings, salvaged });
  return { objects: new Map([...salvaged, ...writes]), writes, warnings };
}

test('whatever is lost, the Pods and the claims come back, and the garbage collector finds nothing to delete', () => {
  const store = fc.oneof(
    fc.record({ state: fc.constantFrom('damaged', 'outdated'), salvaged: fc.subarray(PRESENT) }),
    fc.record({ state: fc.constant('outdated'), salvaged: fc.subarray(PAST) }),
  );
  const property = fc.property(store, fc.subarray(PODS), fc.subarray(CLAIMS), (contents, pods, labelled) => {
    const { objects, writes } = recovered({ ...contents, pods, volumes: labelled.map(found) });
    const uids = [...objects.values()].map(({ metadata }) => metadata.uid);
    expect(uids).toEqual(expect.arrayContaining([...pods, ...labelled].map(({ metadata }) => metadata.uid)));
    for (const each of labelled)
      expect(objects.get(`persistentvolumes//${each.spec.volumeName}`).spec).toEqual(volumeOf(each).spec);
    for (const [id, { metadata, spec }] of objects) {
      for (const { uid } of metadata.ownerReferences ?? []) expect(uids).toContain(uid);
      if (metadata.namespace) expect(objects.has('namespaces//shop')).toBe(true);
      if (metadata.namespace && writes.has(id))
        expect(objects.get('namespaces//shop').metadata.deletionTimestamp).toBeUndefined();
      if (spec?.persistentVolumeReclaimPolicy === 'Delete') expect(uids).toContain(spec.claimRef.uid);
    }
    const again = recovered({ state: 'sound', salvaged: objects, pods, volumes: labelled.map(found) });
    expect([...again.writes.keys()]).toEqual([]);
  });
  fc.assert(property, { seed: 1, numRuns: 500 });
});

test('an intact store keeps its own claim, and says how to get the earlier one of that name', () => {
  const { writes, warnings } = recovered({ state: 'sound', salvaged: PRESENT, volumes: [found(claim('plain', 'c1'))] });
  expect(writes.size).toBe(0);
  expect(warnings).toEqual([expect.stringContaining('pvc-c1 is left out, as another claim has the name shop/plain')]);
});

test('a volume whose claim is lost for good waits for the next claim of that name', () => {
  const { objects } = recovered({ state: 'damaged', salvaged: bound(CLAIMS[0]).slice(1), volumes: [] });
  expect(objects.get('persistentvolumes//pvc-c2').spec).toMatchObject({
    persistentVolumeReclaimPolicy: 'Retain',
    claimRef: { name: 'plain', uid: undefined },
  });
});
