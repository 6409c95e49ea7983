import { nameIn } from '../../src/addons/backup/objects/kinds.ts';

/** Each object by its name, without what differs between hosts. A UID becomes the name of its object. */
export function comparable(objects) {
  const names = new Map(objects.map((each) => [each.metadata.uid, nameIn({}, each)]));
  const VOLATILE = ['creationTimestamp', 'resourceVersion', 'generation', 'managedFields', 'status'];
  const text = JSON.stringify(Object.fromEntries(objects.map((each) => [nameIn({}, each), each])), (key, value) =>
    VOLATILE.includes(key) ? undefined : (names.get(value) ?? value),
  );
  const byName = JSON.parse(text);
  for (const each of Object.values(byName))
    if (each.type?.endsWith('-token')) each.data = Object.keys(each.data).sort();
  return byName;
}

export const backupSchedule = (name, spec) => ({
  apiVersion: 'lxpod.io/v1',
  kind: 'BackupSchedule',
  metadata: { name },
  spec: { schedule: '@yearly', retention: { count: 3 }, ...spec },
});
