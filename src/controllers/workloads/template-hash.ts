import { createHash } from 'node:crypto';
import { stringifyJson } from '../../kube/manifest/json-text.ts';
import type { PodTemplateSpec } from '../../kube/manifest/kinds.ts';
import { sortKeys } from '../../kube/manifest/sort-keys.ts';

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
