// Pods that use all of Kubernetes' schema, for the Terraform provider's conversions.
import fc from 'fast-check';
import { getShape } from '../../src/kube/machinery/decode/shape.ts';

export const SPEC_SHAPE = getShape({ $ref: 'io.k8s.api.core.v1.PodSpec' });
export const VOLUME_KINDS = [...SPEC_SHAPE.fields.get('volumes').shape.item.fields.keys()].filter(
  (key) => key !== 'name',
);

const PIECES = [
  'a',
  'b c',
  '"',
  '\\',
  '\n',
  '\r',
  '\t',
  '$',
  '%',
  '{',
  '}',
  '${',
  '%{',
  '$${',
  '~',
  '#',
  'é',
  '😀',
  '\x1b',
  '\0',
  '\uFEFF',
  '\u202E',
];
/** Never empty, as Terraform can't distinguish an empty value from an unset one. */
export const awkwardText = fc
  .array(fc.constantFrom(...PIECES), { minLength: 1, maxLength: 8 })
  .map((list) => list.join(''));

const quantity = fc.constantFrom('1', '250m', '0.5', '1.5Gi', '1e3', '128974848');
const SCALARS = {
  string: awkwardText,
  boolean: fc.boolean(),
  int32: fc.integer({ min: 1, max: 511 }),
  int64: fc.oneof(fc.integer({ min: 1, max: 9 }), fc.integer({ min: 2 ** 31, max: 2 ** 40 })),
  'int-or-string': fc.oneof(fc.integer({ min: 1, max: 65535 }), fc.constantFrom('http', 'a-1')),
  quantity,
  amount: quantity,
};
/** No configuration has these: an alias, and what can't be set at creation. */
const LEFT_OUT = ['serviceAccount', 'ephemeralContainers'];

function arbitraryOf(shape, only) {
  if (shape.type === 'map')
    return fc.dictionary(awkwardText, arbitraryOf(shape.item), { maxKeys: 2, noNullPrototype: true });
  if (shape.type === 'list') {
    const items = fc.uniqueArray(arbitraryOf(shape.item), { minLength: 1, maxLength: 2 });
    // Some of the plain lists are sets, which come back in order.
    return shape.item.type === 'struct' ? items : items.map((list) => list.sort());
  }
  if (shape.type !== 'struct') return SCALARS[shape.type];
  const keys = only ?? (shape.name === 'meta.ObjectMeta' ? ['labels', 'annotations'] : [...shape.fields.keys()]);
  const members = keys.filter((key) => !LEFT_OUT.includes(key)).map((key) => shape.fields.get(key));
  const requiredKeys = only ?? members.filter(({ required }) => required).map(({ key }) => key);
  const fields = members.map(({ key, shape: each }) => [
    key,
    key === 'volumes' ? everyVolume(each.item) : arbitraryOf(each),
  ]);
  return fc.record(Object.fromEntries(fields), {
    requiredKeys: [...requiredKeys, ...keys.filter((key) => key === 'volumes')],
    noNullPrototype: true,
  });
}

const everyVolume = (shape) => fc.tuple(...VOLUME_KINDS.map((kind) => arbitraryOf(shape, ['name', kind])));

/** They fit the schema, but break its rules. Each has one volume of every kind. */
export const anyPod = arbitraryOf(SPEC_SHAPE).map((spec) => ({
  apiVersion: 'v1',
  kind: 'Pod',
  metadata: { name: 'a' },
  spec,
}));

const items = [{ key: 'k', path: 'p', mode: 0o400 }];
const secretRef = { name: 's' };
const fieldRef = { fieldPath: 'metadata.name' };
const selector = { matchLabels: { a: 'b' }, matchExpressions: [{ key: 'k', operator: 'In', values: ['z', 'y'] }] };
const term = { topologyKey: 'zone', labelSelector: selector, namespaceSelector: {}, namespaces: ['b', 'a'] };
const nodeTerm = {
  matchExpressions: [{ key: 'k', operator: 'Exists' }],
  matchFields: [{ key: 'metadata.name', operator: 'In', values: ['n'] }],
};
const podAffinity = {
  requiredDuringSchedulingIgnoredDuringExecution: [term],
  preferredDuringSchedulingIgnoredDuringExecution: [{ weight: 5, podAffinityTerm: term }],
};
const confinement = {
  runAsUser: 0,
  runAsGroup: 7,
  seLinuxOptions: { level: 's0', role: 'r', type: 't', user: 'u' },
  seccompProfile: { type: 'Localhost', localhostProfile: 'p.json' },
};
const VOLUMES = {
  awsElasticBlockStore: { volumeID: 'v', partition: 1, fsType: 'ext4', readOnly: true },
  azureDisk: { diskName: 'd', diskURI: 'https://x/d.vhd', cachingMode: 'None' },
  azureFile: { secretName: 's', shareName: 'x', readOnly: true },
  cephfs: { monitors: ['b:1', 'a:1'], path: '/', user: 'u', secretRef },
  cinder: { volumeID: 'v', secretRef },
  configMap: { name: 'c', items, defaultMode: 0, optional: true },
  csi: { driver: 'd.example.com', volumeAttributes: { a: 'b' }, nodePublishSecretRef: secretRef, readOnly: false },
  downwardAPI: {
    items: [
      { path: 'a', fieldRef, mode: 0o755 },
      { path: 'b', resourceFieldRef: { containerName: 'main', resource: 'limits.cpu', divisor: '1m' } },
    ],
  },
  emptyDir: { medium: 'Memory', sizeLimit: '0.5Gi' },
  ephemeral: {
    volumeClaimTemplate: {
      metadata: { labels: { a: 'b' } },
      spec: {
        accessModes: ['ReadWriteOnce'],
        storageClassName: '',
        selector,
        resources: { requests: { storage: '1Gi' } },
      },
    },
  },
  fc: { targetWWNs: ['b', 'a'], lun: 0 },
  flexVolume: { driver: 'a/b', options: { a: 'b' }, secretRef },
  flocker: { datasetUUID: 'u' },
  gcePersistentDisk: { pdName: 'p', partition: 2 },
  gitRepo: { repository: 'r', revision: 'v', directory: 'd' },
  glusterfs: { endpoints: 'e', path: 'p' },
  hostPath: { path: '/tmp', type: 'Directory' },
  iscsi: {
    targetPortal: 't:1',
    iqn: 'iqn.2001-04.com.example:a',
    lun: 0,
    portals: ['p:1'],
    chapAuthSession: true,
    secretRef,
  },
  nfs: { server: 's', path: '/p', readOnly: true },
  persistentVolumeClaim: { claimName: 'c', readOnly: true },
  photonPersistentDisk: { pdID: 'p' },
  portworxVolume: { volumeID: 'v' },
  projected: {
    sources: [
      { secret: { name: 's', items, optional: true } },
      { configMap: { name: 'c', optional: true } },
      { downwardAPI: { items: [{ path: 'n', fieldRef }] } },
      { serviceAccountToken: { path: 't', audience: 'a' } },
    ],
  },
  quobyte: { registry: 'r:1', volume: 'v', tenant: 't', user: 'u', group: 'g' },
  rbd: { monitors: ['a:1'], image: 'i', secretRef },
  scaleIO: { gateway: 'g', system: 's', volumeName: 'v', secretRef },
  secret: { secretName: 's', items, defaultMode: 0o440, optional: false },
  storageos: { volumeName: 'v' },
  vsphereVolume: { volumePath: 'p', fsType: 'ext4' },
};

/** A valid Pod with most of the fields that there are, and every kind of volume that a stock cluster keeps. */
export const FULL_POD = {
  apiVersion: 'v1',
  kind: 'Pod',
  metadata: {
    name: 'full',
    labels: { for: 'x', 'example.com/a': '' },
    annotations: { 'kubernetes.io/description': 'a "${b}"\n%{c}' },
  },
  spec: {
    activeDeadlineSeconds: 900,
    affinity: {
      nodeAffinity: {
        requiredDuringSchedulingIgnoredDuringExecution: { nodeSelectorTerms: [nodeTerm] },
        preferredDuringSchedulingIgnoredDuringExecution: [{ weight: 1, preference: nodeTerm }],
      },
      podAffinity,
      podAntiAffinity: podAffinity,
    },
    dnsPolicy: 'None',
    dnsConfig: {
      nameservers: ['192.0.2.1'],
      searches: ['a.example'],
      options: [{ name: 'ndots', value: '2' }, { name: 'edns0' }],
    },
    enableServiceLinks: false,
    hostAliases: [{ ip: '192.0.2.9', hostnames: ['b', 'a'] }],
    hostNetwork: true,
    hostname: 'h',
    imagePullSecrets: [secretRef],
    nodeSelector: { a: 'b' },
    os: { name: 'linux' },
    readinessGates: [{ conditionType: 'example.com/ready' }],
    schedulingGates: [{ name: 'wait' }],
    securityContext: {
      ...confinement,
      fsGroup: 0,
      fsGroupChangePolicy: 'Always',
      supplementalGroups: [10, 9],
      sysctls: [{ name: 'kernel.shm_rmid_forced', value: '1' }],
    },
    shareProcessNamespace: true,
    subdomain: 's',
    terminationGracePeriodSeconds: 0,
    tolerations: [
      { operator: 'Exists', effect: 'NoSchedule' },
      { key: 'node.kubernetes.io/not-ready', operator: 'Exists', effect: 'NoExecute', tolerationSeconds: 0 },
      { key: 'a', value: 'b' },
    ],
    topologySpreadConstraints: [
      {
        maxSkew: 2,
        minDomains: 2,
        topologyKey: 'zone',
        whenUnsatisfiable: 'DoNotSchedule',
        labelSelector: selector,
        nodeTaintsPolicy: 'Honor',
      },
    ],
    initContainers: [
      { name: 'side', image: 'busybox', restartPolicy: 'Always', startupProbe: { grpc: { port: 9, service: 's' } } },
    ],
    containers: [
      {
        name: 'main',
        image: 'busybox:1.36',
        command: ['sh', '-c'],
        args: ['', 'echo $$ ${HOME}'],
        workingDir: '/w',
        stdin: true,
        tty: true,
        env: [
          { name: 'EMPTY' },
          { name: 'A', valueFrom: { fieldRef } },
          { name: 'B', valueFrom: { resourceFieldRef: { resource: 'limits.memory' } } },
          { name: 'C', valueFrom: { secretKeyRef: { name: 's', key: 'k', optional: true } } },
          { name: 'D', valueFrom: { configMapKeyRef: { name: 'c', key: 'k' } } },
        ],
        envFrom: [{ prefix: 'P_', configMapRef: { name: 'c', optional: false } }, { secretRef }],
        ports: [
          { name: 'http', containerPort: 80, hostPort: 80, hostIP: '127.0.0.1' },
          { containerPort: 53, protocol: 'UDP' },
        ],
        resources: { limits: { cpu: '0.5', memory: '1.5Gi' }, requests: { cpu: '100m' } },
        resizePolicy: [{ resourceName: 'memory', restartPolicy: 'RestartContainer' }],
        livenessProbe: {
          httpGet: { port: 'http', scheme: 'HTTPS', httpHeaders: [{ name: 'a', value: '' }] },
          initialDelaySeconds: 3,
        },
        readinessProbe: { tcpSocket: { port: 80 }, periodSeconds: 1 },
        lifecycle: {
          postStart: { exec: { command: ['true'] } },
          preStop: { httpGet: { port: 80, path: '/x', host: 'h' } },
        },
        securityContext: {
          ...confinement,
          privileged: true,
          runAsNonRoot: false,
          capabilities: { add: ['NET_ADMIN'], drop: ['ALL'] },
        },
        volumeMounts: [
          { name: 'hostpath', mountPath: '/a', mountPropagation: 'Bidirectional' },
          { name: 'secret', mountPath: '/b', readOnly: true, subPath: 'p' },
        ],
        volumeDevices: [{ name: 'persistentvolumeclaim', devicePath: '/dev/x' }],
      },
    ],
    volumes: Object.entries(VOLUMES).map(([kind, source]) => ({ name: kind.toLowerCase(), [kind]: source })),
  },
};
