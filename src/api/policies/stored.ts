// The policies in the store, and the store as they see it.
import type { KubeObject } from '../../manifest/kinds.ts';
import type { PolicySet } from '../../policy/admit.ts';
import { compileObject, setOf } from '../../policy/compile.ts';
import { environmentOf, findResource } from '../../policy/environment.ts';
import { withNamespaceStandards } from '../../policy/review.ts';
import type { AnyObject, Attachment, Environment, Policy } from '../../policy/types.ts';
import type { Backend } from '../objects/operation.ts';
import { listFaults } from '../objects/operation.ts';
import { POLICY_RESOURCES } from './kinds.ts';

type Source = Pick<Backend, 'store' | 'kinds'>;

/** Gives the current policies: a write is in them before its client has the answer. */
export function storedPolicies({ store }: Source): () => PolicySet {
  const compiled = new WeakMap<KubeObject, Policy | Attachment>();
  let set: PolicySet | undefined;
  store.subscribe(({ key }) => {
    if (POLICY_RESOURCES.includes(key.resource)) set = undefined;
  });
  const partOf = ({ object }: { object: KubeObject }): Policy | Attachment => {
    const part = compiled.get(object) ?? compile(object as AnyObject);
    compiled.set(object, part);
    return part;
  };
  return () => {
    set ??= withNamespaceStandards({
      ...setOf(POLICY_RESOURCES.flatMap((name) => store.list(name)).map(partOf)),
      live: true,
    });
    return set;
  };
}

/** One that another version of lxpod stored may not compile. What it matches is then unknown, so all writers are told. */
function compile(source: AnyObject): Policy | Attachment {
  const { compiled, faults } = compileObject(source);
  const message = `it has no effect until it is mended: ${listFaults(faults)}`;
  return (
    compiled ?? { role: 'policy', source, validate: () => [{ rule: '', status: 'error', action: 'Warn', message }] }
  );
}

export function storeEnvironment({ store, kinds }: Source): Environment {
  return environmentOf({
    resource: (apiVersion, name) => findResource(kinds.all(), apiVersion, name),
    get({ apiVersion, plural, namespace, name }) {
      const kind = kinds.atPath(apiVersion, plural);
      return (
        kind &&
        (store.get({ resource: kind.name, namespace: kind.namespaced ? namespace : '', name })?.object as AnyObject)
      );
    },
    list({ apiVersion, plural, namespace }) {
      const kind = kinds.atPath(apiVersion, plural);
      return (kind ? store.list(kind.name) : [])
        .filter(({ key }) => !namespace || !kind?.namespaced || key.namespace === namespace)
        .map(({ object }) => object as AnyObject);
    },
  });
}
