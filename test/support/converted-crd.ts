// A CRD whose two versions keep the same values in different fields, and the conversion webhook for it.
export const CRDS = '/apis/apiextensions.k8s.io/v1/customresourcedefinitions';

/** The fields of `spec` in v1, and their names in v2. */
const RENAMED = { fuel: 'source', burners: 'flames', door: 'hatch' };
const BACK = Object.fromEntries(Object.entries(RENAMED).map(([v1, v2]) => [v2, v1]));

const object = (properties) => ({ type: 'object', properties });

function version(name, storage) {
  const [fuel, burners, door] = name === 'v1' ? Object.keys(RENAMED) : Object.values(RENAMED);
  const spec = object({
    [fuel]: { type: 'string' },
    [burners]: { type: 'integer' },
    [door]: { type: 'string', default: `default of ${name}` },
    [`${name}Only`]: { type: 'string', default: 'yes' },
  });
  return {
    name,
    served: true,
    storage: name === storage,
    schema: { openAPIV3Schema: object({ spec, status: object({ lit: { type: 'integer' } }) }) },
    subresources: { status: {}, scale: { specReplicasPath: `.spec.${burners}`, statusReplicasPath: '.status.lit' } },
    additionalPrinterColumns: [{ name: 'Fuel', type: 'string', jsonPath: `.spec.${fuel}` }],
    selectableFields: [{ jsonPath: `.spec.${fuel}` }],
  };
}

/** Without a `clientConfig`, the CRD has no conversion. */
export const convertedCrd = (clientConfig, { storage = 'v1', group = 'example.com', reviews = ['v1'] } = {}) => ({
  apiVersion: 'apiextensions.k8s.io/v1',
  kind: 'CustomResourceDefinition',
  metadata: { name: `kilns.${group}` },
  spec: {
    group,
    scope: 'Namespaced',
    names: { kind: 'Kiln', plural: 'kilns' },
    versions: [version('v1', storage), version('v2', storage)],
    conversion: clientConfig && { strategy: 'Webhook', webhook: { clientConfig, conversionReviewVersions: reviews } },
  },
});

/** Answers a ConversionReview. The field that only one version has is lost. */
export function convert({ request: { uid, objects, desiredAPIVersion: apiVersion }, apiVersion: reviewVersion, kind }) {
  const names = apiVersion.endsWith('v2') ? RENAMED : BACK;
  const rename = (spec) => Object.fromEntries(Object.entries(names).map(([from, to]) => [to, spec[from]]));
  // While it prunes an apply, kube-apiserver may send an object without metadata, but it wants some back.
  const convertedObjects = objects.map((each) => ({
    metadata: {},
    ...each,
    apiVersion,
    spec: each.spec && rename(each.spec),
  }));
  return { apiVersion: reviewVersion, kind, response: { uid, convertedObjects, result: { status: 'Success' } } };
}

export const kilnsIn = (name, group = 'example.com') => `/apis/${group}/${name}/namespaces/default/kilns`;

export const kiln = (name, inVersion, spec, metadata) => ({
  apiVersion: `example.com/${inVersion}`,
  kind: 'Kiln',
  metadata: { name, ...metadata },
  spec,
});
