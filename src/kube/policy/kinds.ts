import { CEL_KINDS } from './cel-kinds/kinds.ts';
import { CLASSIC_KINDS } from './classic/kinds.ts';
import { splitApiVersion } from './request.ts';
import type { AnyObject, PolicyKind } from './types.ts';

export const POLICY_KINDS: readonly PolicyKind[] = [...CLASSIC_KINDS, ...CEL_KINDS];

/** Whatever the version: one that the kind lacks is a fault of the object. */
export function findPolicyKind({ apiVersion, kind }: AnyObject): PolicyKind | undefined {
  const { group } = splitApiVersion(String(apiVersion));
  return POLICY_KINDS.find((each) => each.kind === kind && each.group === group);
}
