// Objects that fill the cells of each kind's table, by plural. kube-apiserver creates some kinds' objects itself.
const LONG_AGO = '2020-01-01T00:00:00Z';
const labels = { tier: 'front', app: 'web' };
const containers = ['a', 'b'].map((name) => ({ name, image: `${name}:1` }));
const template = { metadata: { labels }, spec: { containers, nodeSelector: { disk: 'ssd' } } };
const selector = {
  matchLabels: { app: 'web' },
  matchExpressions: [{ key: 'tier', operator: 'In', values: ['front'] }],
};
const job = { template: { spec: { containers, restartPolicy: 'Never' } } };
const replicas = { replicas: 3, readyReplicas: 2, availableReplicas: 1 };
const condition = (type, status = 'True', reason = 'Because') => ({ type, status, reason });
const ports = [80, 443].map((port) => ({ name: `p${port}`, port }));
const addresses = ['10.0.0.1', '10.0.0.2'];
const balanced = { loadBalancer: { ingress: [{ hostname: 'b.example' }, { ip: '192.0.2.9' }] } };
const storage = { accessModes: ['ReadWriteMany', 'ReadWriteOnce'], capacity: { storage: '1Gi' } };
const claim = { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '1Gi' } } };
const binding = {
  roleRef: { kind: 'ClusterRole', name: 'view' },
  subjects: [
    ...['ann', 'bob'].map((name) => ({ kind: 'User', name })),
    { kind: 'Group', name: 'staff' },
    { kind: 'ServiceAccount', namespace: 'default', name: 'robot' },
  ],
};
const webhooks = [
  {
    name: 'a.b.example',
    clientConfig: { url: 'https://b.example' },
    sideEffects: 'None',
    admissionReviewVersions: ['v1'],
  },
];
const policy = {
  matchConstraints: { resourceRules: [{ apiGroups: ['x'], apiVersions: ['*'], operations: ['*'], resources: ['*'] }] },
  validations: [{ expression: 'true' }],
};
const bound = (paramRef) => ({
  spec: {
    policyName: 'absent',
    validationActions: ['Warn'],
    paramRef: paramRef && { ...paramRef, parameterNotFoundAction: 'Allow' },
  },
});
const devices = { devices: { requests: [{ name: 'a', exactly: { deviceClassName: 'gpu' } }] } };

const SOURCES = {
  Resource: { name: 'cpu' },
  ContainerResource: { name: 'memory', container: 'a' },
  Pods: { metric: { name: 'm' } },
  Object: { metric: { name: 'm' }, describedObject: { apiVersion: 'v1', kind: 'Service', name: 'a' } },
  External: { metric: { name: 'm' } },
};
const VALUES = {
  Utilization: { averageUtilization: 80 },
  AverageValue: { averageValue: '500m' },
  Value: { value: '2k' },
};

/** An autoscaler with these metrics, each a source and a type of target. Only the first has been measured. */
function autoscaler(...metrics) {
  const metric = (type, more) => ({ type, [type[0].toLowerCase() + type.slice(1)]: { ...SOURCES[type], ...more } });
  return {
    spec: {
      scaleTargetRef: { apiVersion: 'apps/v1', kind: 'Deployment', name: 'web' },
      maxReplicas: 5,
      metrics: metrics.map(([source, type]) => metric(source, { target: { type, ...VALUES[type] } })),
    },
    status: {
      currentReplicas: 2,
      currentMetrics: metrics.slice(0, 1).map(([source, type]) => metric(source, { current: VALUES[type] })),
    },
  };
}

const METRICS = [
  ['Resource', 'Utilization'],
  ['Resource', 'AverageValue'],
  ['ContainerResource', 'Utilization'],
  ['ContainerResource', 'AverageValue'],
  ['Pods', 'AverageValue'],
  ['Object', 'Value'],
  ['Object', 'AverageValue'],
  ['External', 'Value'],
  ['External', 'AverageValue'],
];

/** `request` and `certificate` are PEM in base64. `approval` and `status` are written through their subresources. */
export function samples({ request, certificate }) {
  const csr = { request, signerName: 'a.example/signer', usages: ['client auth'] };
  return {
    apiservices: [
      {
        metadata: { name: 'v1.a.example' },
        spec: {
          group: 'a.example',
          version: 'v1',
          groupPriorityMinimum: 1,
          versionPriority: 1,
          service: { namespace: 'default', name: 'absent' },
        },
      },
    ],
    certificatesigningrequests: [
      { spec: csr },
      { spec: csr, approval: { conditions: [condition('Denied')] } },
      { spec: csr, approval: { conditions: [condition('Approved'), condition('Failed')] } },
      {
        spec: { ...csr, expirationSeconds: 86_400 },
        approval: { conditions: [condition('Approved')] },
        status: { certificate },
      },
    ],
    clusterrolebindings: [binding],
    clusterroles: [{}],
    configmaps: [{}, { data: { a: '1' }, binaryData: { b: 'AA==' } }],
    controllerrevisions: [
      { data: {}, revision: 0 },
      {
        metadata: {
          ownerReferences: [{ apiVersion: 'apps/v1', kind: 'DaemonSet', name: 'a', uid: '1', controller: true }],
        },
        data: {},
        revision: 2,
      },
    ],
    cronjobs: [
      { spec: { schedule: '@daily', jobTemplate: { spec: job } } },
      {
        spec: { schedule: '1 * * * *', timeZone: 'Etc/UTC', suspend: true, jobTemplate: { spec: job } },
        status: { active: [{ name: 'a' }], lastScheduleTime: LONG_AGO },
      },
    ],
    csidrivers: [
      { spec: {} },
      {
        spec: {
          attachRequired: false,
          podInfoOnMount: true,
          storageCapacity: true,
          requiresRepublish: true,
          tokenRequests: [{ audience: 'a' }, { audience: 'b' }],
          volumeLifecycleModes: ['Persistent', 'Ephemeral'],
        },
      },
    ],
    csinodes: [{ spec: { drivers: [] } }, { spec: { drivers: [{ name: 'a.example', nodeID: 'n' }] } }],
    csistoragecapacities: [{ storageClassName: 'fast', capacity: '1Gi' }],
    customresourcedefinitions: [
      {
        metadata: { name: 'kilns.b.example' },
        spec: {
          group: 'b.example',
          scope: 'Cluster',
          names: { plural: 'kilns', kind: 'Kiln' },
          versions: [{ name: 'v1', served: true, storage: true, schema: { openAPIV3Schema: { type: 'object' } } }],
        },
      },
    ],
    daemonsets: [
      {
        spec: { selector, template },
        status: {
          desiredNumberScheduled: 5,
          currentNumberScheduled: 4,
          numberReady: 3,
          updatedNumberScheduled: 2,
          numberAvailable: 1,
        },
      },
    ],
    deployments: [{ spec: { selector, template }, status: { ...replicas, updatedReplicas: 3 } }],
    deviceclasses: [{ spec: {} }],
    endpoints: [
      {},
      { subsets: [{ addresses: addresses.map((ip) => ({ ip })), ports }] },
      { subsets: [{ addresses: [{ ip: '2001:db8::1' }] }] },
      { subsets: [{ notReadyAddresses: [{ ip: addresses[0] }], ports }] },
    ],
    endpointslices: [
      { addressType: 'IPv6' },
      { addressType: 'IPv4', ports: [...ports, { name: 'any' }], endpoints: [{ addresses }, { addresses }] },
    ],
    events: [
      {
        involvedObject: { kind: 'Pod', namespace: 'default', name: 'a', fieldPath: 'spec.containers{a}' },
        source: { component: 'kubelet', host: 'n' },
        type: 'Warning',
        reason: 'Failed',
        message: ' it failed\n',
        count: 3,
        firstTimestamp: LONG_AGO,
      },
      { involvedObject: { kind: 'Node' } },
    ],
    horizontalpodautoscalers: [autoscaler(), autoscaler(...METRICS), ...METRICS.map((each) => autoscaler(each, each))],
    ingressclasses: [
      { spec: { controller: 'a.example/b' } },
      { spec: { controller: 'a.example/b', parameters: { apiGroup: 'a.example', kind: 'Settings', name: 'c' } } },
      {
        metadata: { annotations: { 'ingressclass.kubernetes.io/is-default-class': 'true' } },
        spec: { controller: 'a.example/b' },
      },
    ],
    ingresses: [
      { spec: { defaultBackend: { service: { name: 'a', port: { number: 80 } } } } },
      {
        spec: { ingressClassName: 'a', tls: [{}], rules: [...'abcde'].map((name) => ({ host: `${name}.example` })) },
        status: balanced,
      },
    ],
    ipaddresses: [
      { metadata: { name: '192.0.2.7' }, spec: { parentRef: { group: 'a.example', resource: 'gates', name: 'b' } } },
    ],
    jobs: [
      { spec: job },
      { spec: { ...job, parallelism: 3 }, status: { succeeded: 1, startTime: LONG_AGO } },
      { spec: { ...job, completions: 4, suspend: true }, status: { conditions: [condition('Suspended')] } },
    ],
    leases: [{}, { spec: { holderIdentity: 'a' } }],
    limitranges: [{ spec: { limits: [] } }],
    mutatingwebhookconfigurations: [{}, { webhooks }],
    networkpolicies: [{ spec: {} }, { spec: { podSelector: selector } }],
    nodes: [
      {},
      {
        metadata: { labels: { 'node-role.kubernetes.io/worker': '', 'kubernetes.io/role': 'edge' } },
        spec: { unschedulable: true },
        status: {
          conditions: [condition('Ready', 'False')],
          addresses: [{ type: 'InternalIP', address: addresses[0] }],
          nodeInfo: { kubeletVersion: 'v1', osImage: 'a', kernelVersion: 'b', containerRuntimeVersion: 'c' },
        },
      },
    ],
    persistentvolumeclaims: [
      { spec: claim },
      { spec: { ...claim, volumeName: 'a' } },
      { spec: { ...claim, volumeName: 'a', storageClassName: 'fast' }, status: { ...storage, phase: 'Bound' } },
    ],
    persistentvolumes: [
      { spec: { ...storage, hostPath: { path: '/a' } } },
      {
        spec: { ...storage, hostPath: { path: '/a' }, storageClassName: 'b', claimRef: { namespace: 'c', name: 'd' } },
        status: { phase: 'Failed', reason: 'Lost' },
      },
    ],
    poddisruptionbudgets: [
      { spec: { minAvailable: 1 }, status: { disruptionsAllowed: 2 } },
      { spec: { maxUnavailable: '10%' } },
    ],
    pods: [{ spec: { containers } }],
    podtemplates: [{ template }, { template: { spec: { containers } } }],
    priorityclasses: [{ value: -5, globalDefault: true, preemptionPolicy: 'Never' }],
    replicasets: [{ spec: { selector, template }, status: replicas }],
    replicationcontrollers: [{ spec: { template }, status: replicas }],
    resourceclaims: [
      { spec: devices },
      { spec: devices, status: { allocation: {}, reservedFor: [{ resource: 'pods', name: 'a', uid: '1' }] } },
    ],
    resourceclaimtemplates: [{ spec: { spec: devices } }],
    resourcequotas: [
      {},
      { status: { hard: { services: '9', 'limits.memory': '1Gi', 'requests.cpu': '2' }, used: { services: '1' } } },
    ],
    resourceslices: [{ spec: { driver: 'a.example', nodeName: 'n', pool: { name: 'p', resourceSliceCount: 1 } } }],
    rolebindings: [binding],
    roles: [{}],
    runtimeclasses: [{ handler: 'runc' }],
    secrets: [{ stringData: { a: '1' } }],
    serviceaccounts: [{}, { secrets: [{ name: 'a' }] }],
    services: [
      { spec: { clusterIP: 'None', selector: { ...labels, 'app.kubernetes.io/name': 'a' } } },
      { spec: { type: 'ExternalName', externalName: 'a.example' } },
      { spec: { type: 'NodePort', ports, externalIPs: addresses } },
      { spec: { type: 'LoadBalancer', ports } },
      { spec: { type: 'LoadBalancer', ports, externalIPs: addresses }, status: balanced },
    ],
    statefulsets: [{ spec: { selector, template }, status: replicas }],
    storageclasses: [
      { provisioner: 'a.example/b' },
      {
        metadata: { annotations: { 'storageclass.kubernetes.io/is-default-class': 'true' } },
        provisioner: 'a.example/b',
        allowVolumeExpansion: true,
      },
    ],
    validatingadmissionpolicies: [
      { spec: policy },
      { spec: { ...policy, paramKind: { apiVersion: 'v1', kind: 'ConfigMap' } } },
    ],
    validatingadmissionpolicybindings: [bound(), bound({ name: 'a' }), bound({ namespace: 'b', name: 'a' })],
    validatingwebhookconfigurations: [{}, { webhooks }],
    volumeattachments: [
      {
        spec: { attacher: 'a.example', nodeName: 'n', source: { persistentVolumeName: 'b' } },
        status: { attached: true },
      },
    ],
    volumeattributesclasses: [{ driverName: 'a.example', parameters: { a: 'b' } }],
  };
}
