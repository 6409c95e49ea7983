import { findBuiltInResource } from '../../../kube/machinery/schema/catalog.ts';
import type { AnyObject } from '../../../kube/policy/engine/types.ts';
import { compilePolicyObject } from '../../../kube/policy/loader/compile.ts';
import { POLICY_KINDS } from '../../../kube/policy/loader/kinds.ts';
import { checkMatchedKinds } from '../../../kube/policy/loader/matched-kinds.ts';
import { resourceName } from '../../errors.ts';
import { AGE, NAME } from '../../printers/columns.ts';
import type { Kinds } from '../../registry/kinds.ts';
import type { Strategy } from '../../registry/strategies/strategy.ts';

/** The names of the policy resources in the store. */
export const POLICY_RESOURCES: readonly string[] = POLICY_KINDS.map(resourceName);

const POLICY: Strategy = {
  validate: (object) => compilePolicyObject(object as AnyObject).errors,
  findTypos: (object) => checkMatchedKinds(object as AnyObject),
};

/** Serves every kind of policy without a CRD. The schema preserves all fields, because the engine validates them. */
export function servePolicyKinds(kinds: Kinds): void {
  for (const { group, versions, kind, plural, shortNames, namespaced } of POLICY_KINDS) {
    const builtIn = versions.map((version) => findBuiltInResource(`${group}/${version}`, kind)).find(Boolean);
    if (builtIn) kinds.add(builtIn, POLICY);
    for (const version of builtIn ? [] : versions) {
      const names = { kind, plural, singular: kind.toLowerCase(), shortNames: [...shortNames], categories: [] };
      const verbs = ['create', 'delete', 'deletecollection', 'get', 'list', 'patch', 'update', 'watch'];
      const schema = { type: 'object', 'x-kubernetes-preserve-unknown-fields': true };
      kinds.add(
        { apiVersion: `${group}/${version}`, group, version, ...names, namespaced, verbs, subresources: [], schema },
        { ...POLICY, columns: [NAME, AGE] },
      );
    }
  }
}
