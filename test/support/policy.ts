import { runEngine } from '../../src/kube/policy/engine/engine.ts';
import { createRequest } from '../../src/kube/policy/engine/request.ts';
import { createMockResolver } from '../../src/kube/policy/kyverno-test/load.ts';
import { compilePolicyObject, toPolicySet } from '../../src/kube/policy/loader/compile.ts';

export const matching = (...kinds) => ({ any: [{ resources: { kinds } }] });

/** An enforcing ClusterPolicy. Its rules are named r0, r1 and so on, and are for Pods unless they say otherwise. */
export const clusterPolicy = (rules, spec = {}, metadata = {}) => ({
  apiVersion: 'kyverno.io/v1',
  kind: 'ClusterPolicy',
  metadata: { name: 'p', ...metadata },
  spec: {
    validationFailureAction: 'Enforce',
    rules: [rules].flat().map((rule, at) => ({ name: `r${at}`, match: matching('Pod'), ...rule })),
    ...spec,
  },
});

export const podWith = (spec = {}, metadata = {}) => ({
  apiVersion: 'v1',
  kind: 'Pod',
  metadata: { name: 'web', namespace: 'default', ...metadata },
  spec: { containers: [{ name: 'main', image: 'nginx:1' }], ...spec },
});

export function compileAll(objects) {
  const parts = [objects].flat().map((object) => {
    const { compiled, errors } = compilePolicyObject(object);
    if (!compiled) throw new Error(errors.map(({ field, message }) => `${field}: ${message}`).join('\n'));
    return compiled;
  });
  return toPolicySet(parts);
}

/** Creates `object` under these policies. `request` changes the request, and the rest is for `mockEnvironment`. */
export function decide(policies, object = podWith(), { request, ...mocks } = {}) {
  const resolver = createMockResolver({ objects: [], ...mocks });
  return runEngine(compileAll(policies), { ...createRequest(object), ...request }, resolver);
}

/** The one result of a policy with this rule, if it gives any. */
export const resultOf = (rule, ...rest) => decide(clusterPolicy(rule), ...rest).results[0];
