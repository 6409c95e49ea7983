// Damages objects at random. It follows the schema, so it also reaches the fields that an object doesn't set.

const words = (text) => text.trim().split(/\s+/);

const TEXTS = [
  ...'| | x|two words|a\nb|é'.split('|'),
  ...[16, 53, 64, 254].map((length) => 'x'.repeat(length)),
  ...words(`
    a web Web UPPER under_score dot.ted -dash dash- 9lives 80 0 -1 +1 007 a--b a=b a:b a/b a/b/c /abs / // . .. ../up a/../b
    ..dots /a//b /a/./b /%2f * *.example.com a.*.com example.com. example.com/name Example.com/Name kubernetes.io/x k8s.io/y
    50% 0% 101% 5.5% None 10.0.0.1 127.0.0.1 169.254.1.1 0.0.0.0 010.0.0.1 300.0.0.1 ::1 2001:db8::2 ::ffff:10.0.0.9 fe80::1
    10.0.0.0/8 10.1.0.0/24 10.0.0.1/33 192.168.0.0/16 2001:db8::/64 cpu memory storage pods hugepages-1Gi hugepages-x
    requests.cpu limits.memory limits.hugepages-2Mi metadata.name metadata.labels metadata.annotations['A.b/c']
    metadata.labels['-'] spec.host status.podIP spec.restartPolicy Always Never OnFailure TCP tcp In Exists Gt linux windows
    Localhost Unconfined localhost/../x runtime/default unconfined CAP_SYS_ADMIN net.ipv4.ip_forward kernel.sem orphan
    foregroundDeletion PersistentVolumeClaim Container Pod Event v1 apps/v1 a\\b a\\b\\c iqn.x naa.1 /subscriptions/x 1-3 3,1
    2025-01-31T12:00:00Z 2025-02-30T12:00:00Z AAEC {} [] null 5s __proto__ constructor name:latest
  `),
];

/** Strings that are nearly valid for a field, by the field's name. */
const NEAR = {
  schedule: `* * * * *|0 0 * * 7|60 * * * *|* * * *|* * * * * *|5-1 * * * *|*/0 * * * *|1/5 * ? * SUN|0 0 0 * *
    0 0 L * *|@daily|@reboot|@every 5m|@every 5|TZ=UTC * * * * *|1,,2 * * dec *`.split(/\||\n */),
  timeZone: words(
    'UTC utc Local Etc/GMT+5 Asia/Kolkata Asia/kolkata America/New_york US/Pacific PST EST5EDT Mars/Olympus +01:00',
  ),
  type: words('service-account-token dockercfg dockerconfigjson basic-auth ssh-auth tls').map(
    (name) => `kubernetes.io/${name}`,
  ),
};
const KEYS = words(`
  kubernetes.io/config.mirror controller.kubernetes.io/pod-deletion-cost seccomp.security.alpha.kubernetes.io/pod job-name
  container.apparmor.security.beta.kubernetes.io/web scheduler.alpha.kubernetes.io/tolerations batch.kubernetes.io/job-name
  service.beta.kubernetes.io/load-balancer-source-ranges volume.beta.kubernetes.io/storage-class cpu memory storage
  volume.beta.kubernetes.io/mount-options ephemeral-storage hugepages-2Mi example.com/gpu requests.example.com/gpu
`);
const NUMBERS = [
  -1,
  0,
  0,
  1,
  1,
  2,
  5,
  21,
  53,
  80,
  100,
  101,
  256,
  511,
  512,
  599,
  8080,
  31080,
  65535,
  65536,
  86401,
  100001,
  2 ** 31 - 1,
  2 ** 31,
];
const QUANTITIES = [
  '0',
  '-1',
  '1',
  '1m',
  '0.1m',
  '1500m',
  0.5,
  2,
  3,
  '1Mi',
  '3Mi',
  '1.5Gi',
  '100Ti',
  '1e3',
  '1k',
  '1K',
  '1GB',
  '',
  ' 1',
  'Mi',
];
const WRONG = [null, null, null, true, 7, 1.5, 'text', [], [null], ['text'], {}, { stray: 1 }];

const isObject = (value) => typeof value === 'object' && value !== null && !Array.isArray(value);
const set = (parent, key, value) =>
  Object.defineProperty(parent, key, { value, enumerable: true, writable: true, configurable: true });

/** `random` gives numbers from 0 to 1, and `resolve` follows a schema's reference. */
export function damager({ random, resolve }) {
  const pick = (list) => list[Math.floor(random() * list.length)];

  /** Yields every place that has a value, and every unset field of the objects that exist. */
  function* places(parent, reference, path) {
    const schema = resolve(reference ?? {});
    const keys = Array.isArray(parent) ? parent.keys() : Object.keys({ ...schema.properties, ...parent });
    for (const key of keys) {
      if (path.length === 0 && (key === 'apiVersion' || key === 'kind')) continue;
      const declared = Object.hasOwn(schema.properties ?? {}, key) ? schema.properties[key] : undefined;
      const child = declared ?? schema.items ?? schema.additionalProperties ?? {};
      yield { parent, key, schema: resolve(child), path: [...path, key], declared };
      if (typeof parent[key] === 'object' && parent[key]) yield* places(parent[key], child, [...path, key]);
    }
  }

  function invent(schema, context, depth = 0) {
    const { key, texts, gentle } = context;
    if (schema.$ref?.endsWith('Quantity')) return gentle ? '1' : pick(QUANTITIES);
    if (schema.$ref?.endsWith('IntOrString') || schema['x-kubernetes-int-or-string']) {
      return invent({ type: pick(['integer', 'string']) }, context);
    }
    if (schema.enum && (gentle || random() < 0.7)) return pick(schema.enum);
    if (schema.type === 'boolean') return random() < 0.5;
    if (schema.type === 'integer' || schema.type === 'number') return gentle ? 1 : pick(NUMBERS);
    if (schema.type === 'array') return [invent(resolve(schema.items), context, depth)];
    if (schema.type === 'string') {
      if (Object.hasOwn(NEAR, key) && !schema.enum && random() < 0.6) return pick(NEAR[key]);
      return gentle ? 'web' : pick(random() < 0.25 ? texts : random() < 0.15 ? [''] : TEXTS);
    }
    if (schema.additionalProperties)
      return set({}, inventKey(texts), invent(resolve(schema.additionalProperties), context));
    // Prefer harmless values, so that one error doesn't always hide another.
    const fields = Object.entries(schema.properties ?? {});
    const chosen = fields.filter(
      ([name]) => random() < (schema.required?.includes(name) ? 0.92 : depth > 3 ? 0 : 1.5 / fields.length),
    );
    const each = ([name, child]) => [
      name,
      invent(resolve(child), { texts, key: name, gentle: random() < 0.75 }, depth + 1),
    ];
    return Object.fromEntries(chosen.map(each));
  }

  const inventKey = (texts) => pick(pick([KEYS, TEXTS, texts]));

  function change({ parent, key, schema, declared }, texts) {
    const value = parent[key];
    const dice = random();
    const remove = () => (Array.isArray(parent) ? parent.splice(key, 1) : delete parent[key]);
    if (dice < 0.08) set(parent, key, structuredClone(pick(WRONG)));
    else if (!Object.hasOwn(parent, key)) set(parent, key, invent(schema, { key, texts }));
    else if (dice < 0.25) remove();
    else if (dice < 0.45 && Array.isArray(parent)) parent.push(structuredClone(value));
    else if (dice < (declared ? 0.27 : 0.6) && !Array.isArray(parent)) {
      remove();
      set(parent, declared ? `${key}x` : inventKey(texts), value);
    } else if (dice < 0.8 && isObject(value) && schema.additionalProperties) {
      set(value, inventKey(texts), invent(resolve(schema.additionalProperties), { texts }));
    } else if (dice < 0.7 && Array.isArray(value) && schema.items)
      value.push(invent(resolve(schema.items), { key, texts }));
    else set(parent, key, invent(schema.type || schema.$ref ? schema : { type: 'string' }, { key, texts }));
  }

  /** A copy with one place changed, or now and then two. Returns it with what was changed. */
  return function damage(original, schema) {
    const object = structuredClone(original);
    const changes = [];
    do {
      const all = [...places(object, schema, [])];
      const present = all.filter(({ parent, key }) => Object.hasOwn(parent, key));
      const texts = present.map(({ parent, key }) => parent[key]).filter((value) => typeof value === 'string');
      const place = pick(random() < 0.7 && present.length > 0 ? present : all);
      change(place, [...texts, 'web']);
      changes.push(`${place.path.join('.')} = ${JSON.stringify(place.parent[place.key])?.slice(0, 300)}`);
    } while (random() < 0.15);
    return { object, changes };
  };
}
