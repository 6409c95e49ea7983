// Pods for unit tests.

/** `spec.containers` defaults to one container called `main`. */
export function podOf(spec = {}, metadata = {}) {
  const containers = (spec.containers ?? [{}]).map((each) => ({ name: 'main', image: 'app:1', ...each }));
  return { metadata: { name: 'web', namespace: 'shop', uid: 'u1', ...metadata }, spec: { ...spec, containers } };
}

export const NODE = {
  name: 'box',
  ips: ['192.0.2.2', '2001:db8::2'],
  capacity: { cpu: 2000, memory: 4 * 1024 ** 3, 'ephemeral-storage': 10 ** 10, pods: 250 },
  labels: { 'kubernetes.io/hostname': 'box' },
};

/** An `ObjectLookup` over maps from names to objects. */
export function lookupOf({ configMaps = {}, secrets = {} } = {}) {
  return { configMap: async (name) => configMaps[name], secret: async (name) => secrets[name] };
}

export const base64 = (text) => Buffer.from(text).toString('base64');
