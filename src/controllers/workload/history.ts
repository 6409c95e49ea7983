// The history of a workload's Pod templates: their hashes, and a StatefulSet's or a DaemonSet's ControllerRevisions.
import { createHash } from 'node:crypto';
import { isDeepStrictEqual } from 'node:util';
import { fromInteger, sortKeys, stringifyJson } from '../../base/json.ts';
import { warningEvent, type Write } from '../../client/controller/plan.ts';
import {
  CONTROLLER_REVISIONS,
  type ControllerRevision,
  type DaemonSet,
  getRevisionTemplate,
  REVISION_HASH_LABEL,
  type StatefulSet,
} from '../../kube/types/apps.ts';
import type { PodTemplateSpec } from '../../kube/types/core.ts';
import { isDeleted, newControllerRef, type Stored } from '../../kube/types/meta.ts';

export type Revision = Stored<ControllerRevision>;
type Owner = Stored<StatefulSet | DaemonSet>;

/** No vowels, so that a hash never spells a word. */
const HASH_CHARACTERS = 'bcdfghjklmnpqrstvwxz2456789';
const HASH_LENGTH = 10;

/** Returns the revision of the owner's current template, or the write that creates it or renumbers it as the newest. */
export function latestRevision(owner: Owner, revisions: readonly Revision[]): { latest: Revision } | { write: Write } {
  const { template } = owner.spec;
  const hash = templateHash(template);
  const name = hashedName(owner.metadata.name, hash);
  const found =
    revisions.find((each) => isDeepStrictEqual(getRevisionTemplate(each), template)) ??
    revisions.find(({ metadata }) => metadata.name === name);
  const [newest] = revisions.filter((each) => each !== found).sort(newestFirst);
  const revision = fromInteger(BigInt(newest?.revision ?? 0) + 1n);
  if (found && found.revision >= revision) return { latest: found };

  const hashLabel = owner.kind === 'DaemonSet' ? REVISION_HASH_LABEL : 'controller.kubernetes.io/hash';
  const object: ControllerRevision = {
    metadata: {
      name,
      namespace: owner.metadata.namespace,
      labels: { ...template.metadata?.labels, [hashLabel]: hash },
      annotations: owner.metadata.annotations,
      ownerReferences: [newControllerRef(owner)],
    },
    // kubectl compares this with its own rendering, whose keys are sorted.
    data: sortKeys({ spec: { template: { ...template, $patch: 'replace' } } }) as ControllerRevision['data'],
    ...found,
    revision,
  };
  const failureEvent: Write['failureEvent'] = (message) =>
    warningEvent('FailedCreate', `Error saving the revision: ${message}`);
  return { write: { verb: found ? 'update' : 'create', type: CONTROLLER_REVISIONS, object, failureEvent } };
}

function newestFirst(a: Revision, b: Revision): number {
  return Number(a.revision < b.revision) - Number(a.revision > b.revision);
}

/** Deletes the oldest revisions beyond `revisionHistoryLimit`. Revisions that are in use don't count towards it. */
export function pruneRevisions(
  owner: Owner,
  revisions: readonly Revision[],
  isUsed: (each: Revision) => boolean,
): Write[] {
  return revisions
    .filter((each) => !isUsed(each) && !isDeleted(each))
    .sort(newestFirst)
    .slice(owner.spec.revisionHistoryLimit ?? Infinity)
    .map((object) => ({ verb: 'delete', type: CONTROLLER_REVISIONS, object }));
}

/** Identifies a template in labels and in the names of its revisions. Each `collisionCount` gives another hash. */
export function templateHash(template: PodTemplateSpec, collisionCount = 0): string {
  const digest = createHash('sha256')
    .update(stringifyJson([sortKeys(template), collisionCount]))
    .digest();
  return Array.from(digest.subarray(0, HASH_LENGTH), (byte) => HASH_CHARACTERS[byte % HASH_CHARACTERS.length]).join('');
}

/** `OWNER-HASH`, with the owner's name shortened to fit the limit of 253 characters. */
export function hashedName(owner: string, hash: string): string {
  return `${owner.slice(0, 252 - HASH_LENGTH).replace(/\.$/, '')}-${hash}`;
}
