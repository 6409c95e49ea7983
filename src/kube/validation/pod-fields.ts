// What lxpod does with each field of a PodSpec in Kubernetes 1.34. The API's errors and warnings, `lxpod check` and
// `lxpod fields` all read this table. To support a field, see "Common additions" in CONTRIBUTING.md.
import { isObject } from '../../base/json.ts';

type FieldStatus = 'works' | 'no-meaning' | 'refused';

export interface FieldSupport {
  /** If the status is not `works`, it also applies to every field nested in this one. */
  readonly status: FieldStatus;
  /** How the field works, or why it doesn't. `lxpod fields` prints it. */
  readonly note: string;
  readonly fields?: FieldTable;
  /** Whether the field holds another kind of object, whose fields are not listed here. */
  readonly isOpaque?: boolean;
  /** Values that have no effect anyway, and so are accepted although the field doesn't work. */
  readonly noOpValues?: readonly unknown[];
}

export type FieldTable = Readonly<Record<string, FieldSupport>>;

const works = (note: string, fields?: FieldTable): FieldSupport => ({ status: 'works', note, fields });
const noMeaning = (note: string, ...noOpValues: unknown[]): FieldSupport => ({
  status: 'no-meaning',
  note,
  noOpValues,
});
const refused = (note: string, ...noOpValues: unknown[]): FieldSupport => ({ status: 'refused', note, noOpValues });

const NO_CERTIFICATES = refused('certificates from the API are not built yet');
const NO_DEVICE_CLAIMS = refused('resource claims need a device driver and a cluster');
const CLOUD_VOLUME = refused("it needs a cloud's disks and their CSI driver");
const VENDOR_VOLUME = refused("it needs a storage vendor's driver; mount it on the host and use hostPath");
const NO_PREFERENCE = noMeaning('there is no other machine to prefer');

const optional = works('a missing object or key is then left out, instead of waited for');
const objectName = works("an object in the Pod's namespace");
const keyRef = { name: objectName, key: works('the key to read'), optional };
const fieldRef = works("a field of the Pod's own", {
  apiVersion: works('always v1'),
  fieldPath: works('such as metadata.name or status.podIP'),
});
const resourceFieldRef = works("a container's request or limit; without a limit, the machine's capacity", {
  containerName: works('whose resources'),
  resource: works('such as limits.memory'),
  divisor: works('the unit; the result is rounded up'),
});

const exec = works("runs in the container, with the container's user and confinement", {
  command: works('no shell is added'),
});
const host = works("the default is the Pod's address");
const port = works('a number, or the name of one of the ports');
const httpGet = works('sent from the host, so the image needs no client', {
  host,
  port,
  path: works('with its query'),
  scheme: works('HTTP, or HTTPS with any certificate'),
  httpHeaders: works('added to the request', { name: works('Host too'), value: works("the header's value") }),
});
const probe: FieldTable = {
  exec,
  httpGet,
  tcpSocket: works('connects from the host', { host, port }),
  grpc: works("asks gRPC's health service from the host", {
    port: works('a number'),
    service: works('the name to ask about'),
  }),
  initialDelaySeconds: works("counted from the container's start"),
  periodSeconds: works('the time between two probes'),
  timeoutSeconds: works('an exec that takes longer is killed'),
  successThreshold: works('successes in a row'),
  failureThreshold: works('failures in a row'),
  terminationGracePeriodSeconds: works("replaces the Pod's when this probe stops the container"),
};
const hook: FieldTable = {
  exec,
  httpGet,
  sleep: works('waits', { seconds: works('for how long') }),
  tcpSocket: noMeaning('Kubernetes never built it; the hook fails, as under kubelet'),
};

const resources: FieldTable = {
  limits: works('cpu, memory and hugepages through cgroups; passing ephemeral-storage evicts the Pod'),
  requests: works('decide whether the Pod fits, its CPU weight and its OOM score'),
  claims: NO_DEVICE_CLAIMS,
};

const profileType = works('RuntimeDefault, Localhost or Unconfined');
const sharedSecurity: FieldTable = {
  runAsUser: works("replaces the image's user"),
  runAsGroup: works("replaces the image's group"),
  runAsNonRoot: works('a container that would run as root is not started'),
  seccompProfile: works('filters system calls', {
    type: profileType,
    localhostProfile: works('a file below /var/lib/lxpod/seccomp'),
  }),
  appArmorProfile: works('where the host has AppArmor', {
    type: profileType,
    localhostProfile: works('the name of a loaded profile'),
  }),
  seLinuxOptions: noMeaning('containers get no SELinux label, so on a host with SELinux they are not started'),
  windowsOptions: noMeaning('containers run Linux'),
};

const container: FieldTable = {
  name: works("part of the instance's name"),
  image: works('an OCI image or a system image; a change restarts the container'),
  imagePullPolicy: works('Always, IfNotPresent or Never'),
  command: works("replaces the image's entrypoint, or a system image's init; $(VAR) is expanded"),
  args: works("replace the image's arguments; $(VAR) is expanded"),
  workingDir: works("replaces the image's"),
  env: works("added to the image's variables", {
    name: works('user-data, meta-data and network-config go to the cloud-init of a system image'),
    value: works('$(VAR) is expanded from earlier variables'),
    valueFrom: works('read each time the container starts', {
      configMapKeyRef: works("a ConfigMap's value", keyRef),
      secretKeyRef: works("a Secret's value", keyRef),
      fieldRef,
      resourceFieldRef,
      fileKeyRef: works('a value from a file of KEY=value lines that an init container wrote', {
        volumeName: works('an emptyDir'),
        path: works('the file in that volume'),
        key: keyRef.key,
        optional: works('a missing key is then left out'),
      }),
    }),
  }),
  envFrom: works('every key becomes a variable; env wins', {
    prefix: works('put before each name'),
    configMapRef: works("a ConfigMap's values", { name: objectName, optional }),
    secretRef: works("a Secret's values", { name: objectName, optional }),
  }),
  ports: works('name ports, and publish them on the host', {
    name: works('probes and hooks can use it'),
    containerPort: works('the port in the Pod'),
    protocol: works('TCP, UDP or SCTP'),
    hostPort: works('forwarded to the Pod; a Pod whose port is taken stays Pending'),
    hostIP: works("forwards from only this one of the host's addresses"),
  }),
  resources: works('CPU and memory change in place', resources),
  resizePolicy: works('whether a change of resources restarts the container', {
    resourceName: works('cpu or memory'),
    restartPolicy: works('NotRequired or RestartContainer'),
  }),
  restartPolicy: works("replaces the Pod's; Always makes an init container a sidecar"),
  restartPolicyRules: works('the first rule that matches wins over the policy', {
    action: works('Restart'),
    exitCodes: works('the exits that match', { operator: works('In or NotIn'), values: works('exit codes') }),
  }),
  volumeMounts: works('also through links in the image, but never out of it', {
    name: works('one of the volumes'),
    mountPath: works('made if it is missing'),
    readOnly: works('always so for ConfigMaps, Secrets, projections and images'),
    recursiveReadOnly: works('covers the mounts below it too'),
    subPath: works('one path of the volume, which gets no updates'),
    subPathExpr: works('a subPath in which $(VAR) is expanded'),
    mountPropagation: works('None, HostToContainer, or in a privileged container Bidirectional'),
  }),
  volumeDevices: works('for claims of a local volume with volumeMode Block', {
    name: works('one of the volumes'),
    devicePath: works('where the device appears'),
  }),
  startupProbe: works('holds the other probes back; failing it stops the container', probe),
  livenessProbe: works('failing it stops the container', probe),
  readinessProbe: works('decides the Ready condition', probe),
  lifecycle: works('hooks and the stop signal', {
    postStart: works('later containers wait for it; failing it stops the container', hook),
    preStop: works('runs before the stop signal, within the grace period', hook),
    stopSignal: works("replaces the image's"),
  }),
  terminationMessagePath: works("the end of this file goes into the container's status"),
  terminationMessagePolicy: works('File or FallbackToLogsOnError'),
  securityContext: works("wins over the Pod's", {
    ...sharedSecurity,
    privileged: works("all capabilities and the host's devices"),
    allowPrivilegeEscalation: works('false sets no_new_privs'),
    readOnlyRootFilesystem: works('volumes stay writable'),
    procMount: works("Unmasked shows all of /proc, in a Pod's own user namespace"),
    capabilities: works("change Kubernetes' default set", {
      add: works('names, or ALL'),
      drop: works('names, or ALL'),
    }),
  }),
  stdin: works('keeps the input open for attach'),
  stdinOnce: works('closes the input when the first attach ends'),
  tty: works('gives the container a terminal'),
};

const defaultMode = works('the mode of files that have none of their own');
const file = { path: works("the file's place in the volume"), mode: works("the file's mode") };
const keyFiles = { optional, items: works('only these keys become files', { key: keyRef.key, ...file }) };
const downwardFiles = { items: works('the files', { ...file, fieldRef, resourceFieldRef }) };

const volume: FieldTable = {
  name: works('mounts refer to it'),
  emptyDir: works('lasts as long as the Pod', {
    medium: works('Memory makes it a tmpfs, HugePages a hugetlbfs'),
    sizeLimit: works('the size of a tmpfs; on disk, passing it evicts the Pod'),
  }),
  hostPath: works('a path of the host', {
    path: works('links are followed'),
    type: works('checked, or made, before the Pod starts'),
  }),
  configMap: works('updated in one step', { name: objectName, defaultMode, ...keyFiles }),
  secret: works('on tmpfs, updated in one step', { secretName: objectName, defaultMode, ...keyFiles }),
  downwardAPI: works("the Pod's own fields, updated in one step", { defaultMode, ...downwardFiles }),
  projected: works('on tmpfs, updated in one step', {
    defaultMode,
    sources: works('merged into one directory', {
      configMap: works("a ConfigMap's keys", { name: objectName, ...keyFiles }),
      secret: works("a Secret's keys", { name: objectName, ...keyFiles }),
      downwardAPI: works("the Pod's own fields", downwardFiles),
      serviceAccountToken: works("a token of the Pod's account, which dies with the Pod", {
        audience: works('whom it is for; the default is the API'),
        expirationSeconds: works('its life; it is replaced after four fifths of that'),
        path: works("the file's name"),
      }),
      clusterTrustBundle: NO_CERTIFICATES,
      podCertificate: NO_CERTIFICATES,
    }),
  }),
  image: works("an OCI image's files, read-only", {
    reference: works("the image's name"),
    pullPolicy: works('Always, IfNotPresent or Never'),
  }),
  persistentVolumeClaim: works('the Pod waits until it is bound', {
    claimName: works('in the same namespace'),
    readOnly: works('for every mount'),
  }),
  ephemeral: works('a claim that goes with the Pod', {
    volumeClaimTemplate: { ...works('becomes the claim POD-VOLUME'), isOpaque: true },
  }),
  nfs: works("mounted by the host's mount.nfs", {
    server: works('a name that the host resolves, or an address'),
    path: works('the export'),
    readOnly: works('for every mount'),
  }),
  csi: noMeaning('lxpod runs no CSI drivers, so a Pod that mounts this volume waits with the Event FailedMount'),
  gitRepo: refused('kubelet has turned this driver off too; clone into an emptyDir from an init container'),
  awsElasticBlockStore: CLOUD_VOLUME,
  azureDisk: CLOUD_VOLUME,
  azureFile: CLOUD_VOLUME,
  cinder: CLOUD_VOLUME,
  gcePersistentDisk: CLOUD_VOLUME,
  photonPersistentDisk: CLOUD_VOLUME,
  vsphereVolume: CLOUD_VOLUME,
  cephfs: VENDOR_VOLUME,
  fc: VENDOR_VOLUME,
  flexVolume: VENDOR_VOLUME,
  flocker: VENDOR_VOLUME,
  glusterfs: VENDOR_VOLUME,
  iscsi: VENDOR_VOLUME,
  portworxVolume: VENDOR_VOLUME,
  quobyte: VENDOR_VOLUME,
  rbd: VENDOR_VOLUME,
  scaleIO: VENDOR_VOLUME,
  storageos: VENDOR_VOLUME,
};

const requirement = {
  key: works('what is compared'),
  operator: works('how it is compared'),
  values: works('what it is compared with'),
};
const labelSelector = {
  matchLabels: works('labels that must be equal'),
  matchExpressions: works('all must hold', requirement),
};
const podAffinity: FieldTable = {
  requiredDuringSchedulingIgnoredDuringExecution: works('the Pod stays Pending until all of these hold', {
    labelSelector: works('which Pods count', labelSelector),
    matchLabelKeys: works("labels in which they must equal this Pod's"),
    mismatchLabelKeys: works("labels in which they must differ from this Pod's"),
    namespaces: works("where they are; the default is this Pod's namespace"),
    namespaceSelector: works('further namespaces, by their labels', labelSelector),
    topologyKey: works("one of the machine's labels"),
  }),
  preferredDuringSchedulingIgnoredDuringExecution: NO_PREFERENCE,
};

export const POD_SPEC_FIELDS: FieldTable = {
  containers: works('each is an instance of the engine; they start in order', container),
  initContainers: works('run one after another, before the containers, whose fields they have', container),
  ephemeralContainers: works('join a running Pod and never restart; they have the fields of containers', {
    ...container,
    targetContainerName: works("joins that container's processes"),
  }),
  volumes: works('set up before any container starts', volume),
  imagePullSecrets: works("used in place of the user's own credentials", { name: objectName }),
  restartPolicy: works('Always, OnFailure or Never, with a back-off of 10 s to 5 min'),
  terminationGracePeriodSeconds: works('the time from the start of a stop to the kill'),
  activeDeadlineSeconds: works('the Pod is stopped and fails after this time'),
  readinessGates: works('the Pod is Ready only while these conditions are true', {
    conditionType: works("a condition in the Pod's status"),
  }),
  resources: works('for all containers together', resources),
  overhead: works("set from the RuntimeClass, and added to the Pod's requests and its own limits"),
  resourceClaims: NO_DEVICE_CLAIMS,
  securityContext: works('for every container', {
    ...sharedSecurity,
    fsGroup: works('joins the groups, and owns every volume but hostPath, NFS and image'),
    fsGroupChangePolicy: works("OnRootMismatch leaves a claim's files alone if its top directory has the group"),
    supplementalGroups: works('join the groups'),
    supplementalGroupsPolicy: works("Strict leaves out the groups from the image's /etc/group"),
    sysctls: works("those that kubelet deems safe, and those that the machine's owner allows", {
      name: works('with dots or slashes'),
      value: works("set in the Pod's namespaces"),
    }),
    seLinuxChangePolicy: noMeaning('volumes get no SELinux label'),
  }),
  hostNetwork: works("joins the host's network"),
  hostPID: works("joins the host's processes"),
  hostIPC: works("joins the host's IPC"),
  hostUsers: works('false gives the Pod a user namespace with 65536 IDs of its own'),
  shareProcessNamespace: works("the containers see each other's processes"),
  hostname: works("the default is the Pod's name"),
  hostnameOverride: works('wins over hostname and subdomain'),
  subdomain: works('gives the Pod a full name in /etc/hosts'),
  setHostnameAsFQDN: works('makes the full name the host name'),
  hostAliases: works('lines for /etc/hosts', { ip: works('the address'), hostnames: works('its names') }),
  dnsPolicy: works("cluster DNS under the daemon, the host's resolvers with Default, or only dnsConfig with None"),
  dnsConfig: works('added to resolv.conf', {
    nameservers: works('three at most in all'),
    searches: works('search domains'),
    options: works('replace those of the same name', { name: works('such as ndots'), value: works('if it has one') }),
  }),
  enableServiceLinks: works("adds variables for the namespace's Services"),
  serviceAccountName: works('whose token and pull secrets the Pod gets'),
  serviceAccount: works('an older name for serviceAccountName'),
  automountServiceAccountToken: works('mounts a token at the usual path; under `lxpod run`, only if it is set'),
  os: works('checked', { name: works('a Pod for windows fails if it is placed here') }),
  nodeName: works("a Pod for another machine stays Pending; this machine's name skips placement"),
  nodeSelector: works('the Pod stays Pending until the machine has these labels'),
  affinity: works('as in a cluster of one node', {
    nodeAffinity: works("against the machine's labels and name", {
      requiredDuringSchedulingIgnoredDuringExecution: works('the Pod stays Pending until it holds', {
        nodeSelectorTerms: works('one must match', {
          matchExpressions: works('on labels', requirement),
          matchFields: works('on metadata.name', requirement),
        }),
      }),
      preferredDuringSchedulingIgnoredDuringExecution: NO_PREFERENCE,
    }),
    podAffinity: works('needs other Pods on the machine', podAffinity),
    podAntiAffinity: works('keeps away from other Pods on the machine', podAffinity),
  }),
  tolerations: works("let the Pod start and stay despite the machine's taints", {
    key: works("the taint's key; empty for all"),
    operator: works('Equal or Exists'),
    value: works("the taint's value"),
    effect: works("the taint's effect; empty for all"),
    tolerationSeconds: works('how long the Pod may stay under a NoExecute taint'),
  }),
  schedulingGates: works('the Pod stays Pending until all are removed', { name: works("the gate's name") }),
  schedulerName: noMeaning('lxpod places every Pod itself', 'default-scheduler'),
  topologySpreadConstraints: noMeaning('there is only one machine to spread over'),
  priority: works('set from the PriorityClass; any other value is refused'),
  priorityClassName: works('the order of scheduling and of eviction, and whom the Pod may preempt'),
  preemptionPolicy: works('set from the PriorityClass; with Never, the Pod waits for room'),
  runtimeClassName: works("adds the class's overhead, node selector and tolerations; its handler must be known"),
};

export interface UnsupportedField {
  /** The path from the PodSpec to the field, such as `['volumes', 0, 'rbd']`. */
  readonly path: readonly (string | number)[];
  readonly status: Exclude<FieldStatus, 'works'>;
  /** The text after the field's name, as in `spec.volumes[0].rbd: MESSAGE`. */
  readonly message: string;
}

/** Returns the fields of a PodSpec that are set, but that lxpod refuses or that have no meaning on one host. */
export function findUnsupportedFields(spec: unknown): UnsupportedField[] {
  const found: UnsupportedField[] = [];
  // The path is reused, and copied only for a result, because this visits every field of every checked Pod.
  const path: (string | number)[] = [];
  const visit = (value: unknown, fields: FieldTable): void => {
    if (Array.isArray(value)) {
      for (const [index, item] of value.entries()) {
        path.push(index);
        visit(item, fields);
        path.pop();
      }
    } else if (isObject(value)) {
      for (const name of Object.keys(value)) {
        const field = Object.hasOwn(fields, name) ? fields[name] : undefined;
        const problem = field && classify(field, value[name]);
        path.push(name);
        if (problem) found.push({ path: [...path], ...problem });
        else if (field?.fields) visit(value[name], field.fields);
        path.pop();
      }
    }
  };
  visit(spec, POD_SPEC_FIELDS);
  return found;
}

function classify(field: FieldSupport, value: unknown): Omit<UnsupportedField, 'path'> | undefined {
  const { status, note, noOpValues } = field;
  if (status === 'works' || isUnset(value) || noOpValues?.includes(value)) return undefined;
  return { status, message: `${status === 'refused' ? 'not supported' : 'has no effect here'}: ${note}` };
}

// Helm charts often write an empty value, such as `seLinuxOptions: {}`, when the user has set nothing.
function isUnset(value: unknown): boolean {
  return value == null || value === '' || (typeof value === 'object' && Object.keys(value).length === 0);
}
