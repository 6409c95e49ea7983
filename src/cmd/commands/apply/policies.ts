// The API can't try an object in a Namespace that it doesn't have yet, so `apply` puts those to its policies here.
import { ADMIN_USER } from '../../../apiserver/authn/user.ts';
import { ignoring, LxpodError } from '../../../base/errors.ts';
import { stringifyJson } from '../../../base/json.ts';
import type { Client } from '../../../client/client.ts';
import type { Diagnostic } from '../../../kube/manifest/diagnostic.ts';
import { isBlocking, type PolicySet } from '../../../kube/policy/engine/engine.ts';
import { createResolver, withNameLabel } from '../../../kube/policy/engine/resolver.ts';
import type { AnyObject } from '../../../kube/policy/engine/types.ts';
import { compilePolicyObject, toPolicySet } from '../../../kube/policy/loader/compile.ts';
import { POLICY_KINDS } from '../../../kube/policy/loader/kinds.ts';
import { toDiagnostic } from '../../../kube/policy/offline/check.ts';
import { dryRunCreate } from '../../../kube/policy/offline/dry-run.ts';
import type { KubeObject } from '../../../kube/types/meta.ts';
import type { ResolvedManifest } from '../../cli/resource/manifests.ts';

/** What the server adds to a new object, and a policy may ask for. */
const SET_BY_SERVER = /serviceAccount|storageClassName|priority|tolerations|clusterIP|nodePort|\buid\b|Timestamp/;
const USER = { username: ADMIN_USER.name, groups: ADMIN_USER.groups, clusterRoles: ['cluster-admin'] };

/** Only the refusals that are certain. A verdict that rests on anything but the object and its Namespace is left to the API. */
export async function foreseeRefusals(
  client: Client,
  placed: readonly ResolvedManifest[],
  namespaces: ReadonlyMap<string | undefined, KubeObject>,
): Promise<Diagnostic[]> {
  const set = await storedPolicies(client);
  const resolver = createResolver({
    namespace: (name) => withNameLabel(name, namespaces.get(name) as AnyObject),
    list() {
      throw new LxpodError('unsupported', 'only the API can look that up');
    },
  });
  return placed.flatMap(({ manifest, namespace }) => {
    const object: AnyObject = manifest.object;
    const inPlace = { ...object, metadata: { ...object.metadata, namespace } };
    const { results } = dryRunCreate(set, inPlace, { resolver, user: USER });
    if (results.some(({ phase, status }) => phase === 'mutate' && status === 'error')) return [];
    return results
      .filter((result) => isBlocking(result) && result.status !== 'error')
      .filter(({ policy }) => !SET_BY_SERVER.test(stringifyJson(policy.source['spec'] ?? {})))
      .map((result) => toDiagnostic(result, manifest));
  });
}

async function storedPolicies(client: Client): Promise<PolicySet> {
  const lists = POLICY_KINDS.map(async ({ group, versions, ...names }) => {
    const resource = client.resource<AnyObject>({ ...names, apiVersion: `${group}/${versions[0]}` });
    return (await resource.list().catch(ignoring('not-found')))?.items ?? [];
  });
  const parts = (await Promise.all(lists)).flat().flatMap((object) => compilePolicyObject(object).compiled ?? []);
  return { ...toPolicySet(parts), live: true };
}
