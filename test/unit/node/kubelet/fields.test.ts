import { expect, test } from 'vitest';
import { describeFields } from '../../../../src/cmd/commands/fields.ts';
import { getDefinition, resolveRef } from '../../../../src/kube/machinery/schema/schema.ts';
import { findUnsupportedFields, POD_SPEC_FIELDS } from '../../../../src/kube/validation/pod-fields.ts';

const propertiesOf = (schema) => resolveRef(resolveRef(schema).items ?? schema).properties ?? {};

/** Lists the paths that only the schema or only the table has. A field that doesn't work covers its nested fields. */
function differences(schema, fields = {}, path = 'spec') {
  const properties = propertiesOf(schema);
  return Object.keys({ ...properties, ...fields }).flatMap((name) => {
    if (!properties[name] || !fields[name]) return [`${path}.${name}`];
    return fields[name].status === 'works' && !fields[name].isOpaque
      ? differences(properties[name], fields[name].fields, `${path}.${name}`)
      : [];
  });
}

test("the table has the schema's fields, and no others", () => {
  expect(differences(getDefinition('io.k8s.api.core.v1.PodSpec'), POD_SPEC_FIELDS)).toEqual([]);
});

test('refused and meaningless fields are found by path, unless they ask for nothing', () => {
  const spec = {
    schedulerName: 'default-scheduler',
    automountServiceAccountToken: false,
    topologySpreadConstraints: [{ maxSkew: 1 }],
    securityContext: { seLinuxOptions: {} },
    volumes: [{ emptyDir: {} }, { csi: { driver: 'x' } }, { rbd: { image: 'x' } }],
    initContainers: [{ resources: { claims: [{ name: 'gpu' }] }, env: [{ name: 'constructor' }] }],
  };
  expect(findUnsupportedFields(spec).map(({ path, status }) => [path.join('.'), status])).toEqual([
    ['topologySpreadConstraints', 'no-meaning'],
    ['volumes.1.csi', 'no-meaning'],
    ['volumes.2.rbd', 'refused'],
    ['initContainers.0.resources.claims', 'refused'],
  ]);
});

test('the listing can be narrowed to a field or a status', () => {
  const fieldsOf = (choice) => JSON.parse(describeFields({ ...choice, output: 'json' })).map(({ field }) => field);
  expect(fieldsOf({ field: 'spec.containers[0].resources', status: 'refused' })).toEqual([
    'spec.containers.resources.claims',
  ]);
  expect(fieldsOf({ field: 'volumes.csi.driver' })).toEqual(['spec.volumes.csi']);
  expect(describeFields({})).toMatch(/^spec\.ephemeralContainers\.targetContainerName +works /m);
  expect(describeFields({})).not.toContain('spec.initContainers.image');
  expect(() => describeFields({ field: 'hostnet' })).toThrow('a PodSpec has no field hostnet');
});
