// A CRD whose schema has each of the forms that an OpenAPI document must rewrite or drop.
const object = (properties, more) => ({ type: 'object', properties, ...more });
const text = { type: 'string' };
const OPEN = { 'x-kubernetes-preserve-unknown-fields': true };
const EMBEDDED = { 'x-kubernetes-embedded-resource': true };

const spec = object(
  {
    fuel: { ...text, description: 'What burns.', default: 'wood', enum: ['wood', 'gas'], example: 'gas' },
    burners: { type: 'integer', format: 'int32', minimum: 0, maximum: 8, exclusiveMaximum: true },
    door: { ...object({ side: text }), nullable: true },
    vent: { 'x-kubernetes-int-or-string': true },
    flue: { 'x-kubernetes-int-or-string': true, anyOf: [{ type: 'integer' }, text] },
    notes: object({ first: text }, OPEN),
    logs: { type: 'array', items: text, ...OPEN },
    pots: { type: 'array', items: { ...text, pattern: '^p', maxLength: 9 }, 'x-kubernetes-list-type': 'set' },
    tags: { type: 'object', additionalProperties: text, maxProperties: 4 },
    template: object({ spec: object({ size: { type: 'number', multipleOf: 0.5 } }) }, EMBEDDED),
    anything: { type: 'object', ...EMBEDDED, ...OPEN },
  },
  {
    required: ['fuel', 'door'],
    oneOf: [{ required: ['burners'] }, { required: ['vent'] }],
    'x-kubernetes-validations': [{ rule: "self.fuel != ''" }],
  },
);

export const PUBLISHED_CRD = {
  apiVersion: 'apiextensions.k8s.io/v1',
  kind: 'CustomResourceDefinition',
  metadata: { name: 'ovens.example.org' },
  spec: {
    group: 'example.org',
    scope: 'Namespaced',
    names: { kind: 'Oven', plural: 'ovens' },
    versions: [
      {
        name: 'v1',
        served: true,
        storage: true,
        schema: { openAPIV3Schema: object({ spec }, { description: 'An oven.' }) },
        selectableFields: [{ jsonPath: '.spec.fuel' }],
        subresources: { status: {}, scale: { specReplicasPath: '.spec.burners', statusReplicasPath: '.status.lit' } },
      },
      { name: 'v2', served: true, storage: false, schema: { openAPIV3Schema: { type: 'object', ...OPEN } } },
      { name: 'v3', served: false, storage: false, schema: { openAPIV3Schema: { type: 'object' } } },
    ],
  },
};
