// The ControllerRevisions in which a StatefulSet or a DaemonSet keeps its templates.
import { isDeepStrictEqual } from 'node:util';
import { createHash } from 'node:crypto';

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
import { isDeleted, newControllerRef, type Stored } from '../../kube/types/object-meta.ts';

export type Revision = Stored<ControllerRevision>;
type Owner = Stored<StatefulSet | DaemonSet>;

/** The revision that holds the owner's template and has the highest number, or the write that makes it so. */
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

/** Revisions that are in use don't count towards the limit. */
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

/** No vowels, so that a name spells no word. */
const CHARACTERS = 'bcdfghjklmnpqrstvwxz2456789';
const LENGTH = 10;

/** Names a template in labels and in the names of its revisions. A higher `collisionCount` gives another name. */
export function templateHash(template: PodTemplateSpec, collisionCount = 0): string {
  const digest = createHash('sha256')
    .update(stringifyJson([sortKeys(template), collisionCount]))
    .digest();
  return Array.from(digest.subarray(0, LENGTH), (byte) => CHARACTERS[byte % CHARACTERS.length]).join('');
}

/** Within the 253 characters of a name. */
export function hashedName(owner: string, hash: string): string {
  return `${owner.slice(0, 252 - LENGTH).replace(/\.$/, '')}-${hash}`;
}
