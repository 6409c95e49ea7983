import { expect, test } from 'vitest';
import { BUILT_IN_RESOURCES, findBuiltInResource } from '../../../../src/kube/machinery/schema/catalog.ts';
import { checkExpression } from '../../../../src/kube/cel/checker.ts';
import { checkPolicyTypes } from '../../../../src/kube/policy/cel-policy/type-checking.ts';

const object = findBuiltInResource('apps/v1', 'Deployment').schema;
const CONTAINERS = 'object.spec.template.spec.containers';
const overload = (operator, types) => `found no matching overload for '_${operator}_' applied to '(${types})'`;

test.each([
  ["object.spec.replicas > '1'", overload('>', 'int, string')],
  ["'got ' + object.spec.replicas", overload('+', 'string, int')],
  ["size(object.metadata.name) == '3'", overload('==', 'int, string')],
  ["object.metadata.labels['a'] == true", overload('==', 'string, bool')],
  ['true ? [has(object.spec.replica)] : []', "undefined field 'replica'"],
  [`!${CONTAINERS}.all(c, c.imag != '')`, "undefined field 'imag'"],
  [`${CONTAINERS}[0].ports[0].containerPort + 1 == 'a'`, overload('==', 'int, string')],
])('%s is a mistake', (source, error) => expect(checkExpression(source, { object }).errors).toEqual([error]));

test.each([
  'object.spec.replicas > 1.5 && object.spec.replicas != null',
  "object.metadata.labels.anything == 'a' && object.metadata.__namespace__ == 'a'",
  "object.spec.strategy.rollingUpdate.maxSurge in [1, '25%'] || object.spec.strategy.rollingUpdate.maxSurge == 1",
  `${CONTAINERS}.all(c, c.resources.limits.cpu == 1 || c.resources.limits.cpu == '1')`,
  `${CONTAINERS}.all(index, c, index > 0 && c.name != '')`,
  "object.spec.?replicas.orValue(1) > 0 && 'a' + string(object.spec.replicas) != params.x",
  '[{"a": 1}].all(object, object.a == 1)',
  "object.metadata.creationTimestamp < timestamp('2020-01-01T00:00:00Z')",
])('%s is not', (source) => expect(checkExpression(source, { object }).errors).toEqual([]));

test('each kind that a policy names is checked, and none for a wildcard', () => {
  const check = (...resources) =>
    checkPolicyTypes(
      {
        matchConstraints: { resourceRules: [{ apiGroups: ['apps'], apiVersions: ['v1'], resources }] },
        validations: [{ expression: 'true', messageExpression: 'string(oldObject.spec.replicas)' }],
      },
      BUILT_IN_RESOURCES,
    );
  expect(check('deployments', 'daemonsets')).toEqual([
    {
      fieldRef: 'spec.validations[0].messageExpression',
      warning: "apps/v1, Kind=DaemonSet: undefined field 'replicas'",
    },
  ]);
  expect(check('*')).toEqual([]);
});
