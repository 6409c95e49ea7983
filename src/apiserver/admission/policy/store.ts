// The policies in the store, and the store as they see it.
import { LxpodError } from '../../../base/errors.ts';
import { formatFieldErrors } from '../../../kube/machinery/field.ts';
import type { PolicySet } from '../../../kube/policy/engine/engine.ts';
import { apiVersionOf } from '../../../kube/policy/engine/request.ts';
import { createResolver, findResource, withNameLabel } from '../../../kube/policy/engine/resolver.ts';
import type {
  AnyObject,
  Attachment,
  ObjectQuery,
  Policy,
  Resolver,
  ResourceType,
} from '../../../kube/policy/engine/types.ts';
import { compilePolicyObject, fallbackPolicy, toPolicySet } from '../../../kube/policy/loader/compile.ts';
import type { KubeObject } from '../../../kube/types/meta.ts';
import type { RbacAuthorizer } from '../../authz/rbac.ts';
import type { AssumedObjects } from '../../registry/admission-plugin.ts';
import type { Kind } from '../../registry/kinds.ts';
import { type Registry, toVersion, withoutUndefined } from '../../registry/operation.ts';
import { withAuthorsRights } from './author.ts';
import { POLICY_RESOURCES } from './kinds.ts';

type Source = Pick<Registry, 'store' | 'kinds'>;

/** Gives the current policies: a write is in them before its client has the answer. */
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
  // A changed CRD has new `Kind` objects, so no entry goes stale.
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
      return target ? (withoutUndefined(toVersion(target, stored)) as AnyObject) : object;
    },
  });
}

/**
 * The resolver for a dry run with assumed objects. It returns the assumed Namespace. A lookup that could reach into the
 * request's namespace throws, because what will be there by the time of the real request is not known yet.
 */
export function withAssumedObjects(resolver: Resolver, assumed: AssumedObjects, namespace: string): Resolver {
  const check = <T extends ObjectQuery>(query: T): T => {
    if (query.namespace && query.namespace !== namespace) return query;
    throw new LxpodError('unsupported', `${query.plural} can't be looked up in a dry run with assumed objects`);
  };
  return {
    ...resolver,
    get: (query) => resolver.get(check(query)),
    list: (query) => resolver.list(check(query)),
    namespace: (name) =>
      name === namespace && assumed.namespace
        ? withNameLabel(name, assumed.namespace as AnyObject)
        : resolver.namespace(name),
  };
}

/** Where it can, it returns the stored object itself, whose conversion for CEL is cached. */
function inVersion(kind: Kind, stored: KubeObject): AnyObject {
  return (stored.apiVersion === kind.apiVersion ? stored : toVersion(kind, stored)) as AnyObject;
}
