// Compiles the policies in the store, and answers their lookups from the store.
import { LxpodError } from '../../../base/errors.ts';
import { copyJson } from '../../../base/json.ts';
import { formatFieldErrors } from '../../../kube/machinery/field.ts';
import type { PolicySet } from '../../../kube/policy/engine/engine.ts';
import { checkingLookups, createResolver, findResource, withNameLabel } from '../../../kube/policy/engine/resolver.ts';
import type { AnyObject, Attachment, Policy, Resolver, ResourceType } from '../../../kube/policy/engine/types.ts';
import { compilePolicyObject, fallbackPolicy, toPolicySet } from '../../../kube/policy/loader/compile.ts';
import { apiVersionOf } from '../../../kube/types/group-version.ts';
import type { KubeObject } from '../../../kube/types/meta.ts';
import type { RbacAuthorizer } from '../../authz/rbac.ts';
import type { AssumedObjects } from '../../registry/admission.ts';
import type { Kind } from '../../registry/kinds.ts';
import type { Registry } from '../../registry/operation.ts';
import { withAuthorsRights } from './author.ts';
import { convert } from './conversions.ts';
import { POLICY_RESOURCES } from './kinds.ts';

type Source = Pick<Registry, 'store' | 'kinds'>;

/** Returns a function that gives the current policies. A change takes effect before its request is answered. */
export function createPolicyCache({ store }: Source, rbac: RbacAuthorizer): () => PolicySet {
  const compiled = new WeakMap<KubeObject, Policy | Attachment>();
  let set: PolicySet | undefined;
  store.subscribe(({ key }) => {
    if (POLICY_RESOURCES.includes(key.resource)) set = undefined;
  });
  const partOf = ({ object }: { object: KubeObject }): Policy | Attachment => {
    const part = compiled.get(object) ?? withAuthorsRights(compile(object as AnyObject), rbac);
    compiled.set(object, part);
    return part;
  };
  return () => {
    set ??= { ...toPolicySet(POLICY_RESOURCES.flatMap((name) => store.list(name)).map(partOf)), live: true };
    return set;
  };
}

function compile(source: AnyObject): Policy | Attachment {
  const { compiled, errors } = compilePolicyObject(source);
  return compiled ?? fallbackPolicy(source, formatFieldErrors(errors));
}

export function createStoreResolver({ store, kinds }: Source): Resolver {
  // A changed CRD gets new `Kind` objects, so this cache never goes stale.
  const versions = new WeakMap<ResourceType, Kind[]>();
  const kindOf = (type: ResourceType): Kind | undefined => kinds.byPath(apiVersionOf(type), type.plural);
  return createResolver({
    resource: (apiVersion, name) => findResource(kinds.all(), apiVersion, name),
    get({ apiVersion, plural, namespace, name }) {
      const kind = kinds.byPath(apiVersion, plural);
      const entry = kind && store.get({ resource: kind.name, namespace: kind.namespaced ? namespace : '', name });
      return entry && inVersion(kind, entry.object);
    },
    list({ apiVersion, plural, namespace }) {
      const kind = kinds.byPath(apiVersion, plural);
      if (!kind) return [];
      return store
        .list(kind.name)
        .filter(({ key }) => !namespace || !kind.namespaced || key.namespace === namespace)
        .map(({ object }) => inVersion(kind, object));
    },
    otherVersions(type) {
      const own = kindOf(type);
      const others = versions.get(type) ?? kinds.all().filter((kind) => kind !== own && kind.name === own?.name);
      versions.set(type, others);
      return others;
    },
    convert(object, { from, to, base }) {
      const [source, target] = [kindOf(from), kindOf(to)];
      const stored = source?.strategy.toStorage?.(object, base) ?? object;
      return target ? (copyJson(convert(target, stored)) as AnyObject) : object;
    },
  });
}

/**
 * The resolver for a dry run with assumed objects. It returns the assumed Namespace. A lookup that could reach into the
 * request's namespace throws, because what will be there by the time of the real request is not known yet.
 */
export function withAssumedObjects(resolver: Resolver, assumed: AssumedObjects, namespace: string): Resolver {
  const checked = checkingLookups(resolver, (query) => {
    if (query.namespace && query.namespace !== namespace) return;
    throw new LxpodError('unsupported', `${query.plural} can't be looked up in a dry run with assumed objects`);
  });
  const own = assumed.namespace && withNameLabel(namespace, assumed.namespace as AnyObject);
  return { ...checked, namespace: (name) => (own && name === namespace ? own : resolver.namespace(name)) };
}

/** Returns the stored object itself if no conversion is needed, because its CEL value is cached by identity. */
function inVersion(kind: Kind, stored: KubeObject): AnyObject {
  return (stored.apiVersion === kind.apiVersion ? stored : convert(kind, stored)) as AnyObject;
}
