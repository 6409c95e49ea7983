import { getDefinition, definitionNames } from '../../machinery/schema/schema.ts';

// Realistic values for fields whose schema says little more than "string". The first value of each is the most
// ordinary.
const words = (text: string): string[] => text.trim().split(/\s+/);

const CAPABILITIES = words(`NET_BIND_SERVICE ALL SYS_ADMIN NET_ADMIN NET_RAW SYS_PTRACE SYS_MODULE SYS_TIME CHOWN SETUID
  DAC_OVERRIDE BPF CAP_SYS_ADMIN sys_admin`);
const ID = [1000, 0, 65534];
const PORT = [8080, 80, 22];

/** Keyed by field name, or by `parent.field`. */
export const KNOWN_VALUES: ReadonlyMap<string, readonly (string | number)[]> = new Map(
  Object.entries({
    image: ['registry.example/app:1.0', 'app', 'app:latest', `registry.example/app@sha256:${'0'.repeat(64)}`],
    namespace: ['default', 'kube-system', 'other'],
    add: CAPABILITIES,
    drop: words('ALL NET_RAW all'),
    runAsUser: ID,
    runAsGroup: ID,
    fsGroup: ID,
    supplementalGroups: ID,
    port: PORT,
    containerPort: PORT,
    hostPort: [...PORT, 0],
    number: PORT,
    nodePort: [30_080],
    replicas: [1, 0, 2, 100],
    host: ['host.example'],
    'rules.host': ['host.example', '*.host.example'],
    server: ['host.example'],
    ip: ['192.0.2.1'],
    externalIPs: ['192.0.2.1'],
    nameservers: ['192.0.2.1'],
    cidr: ['192.0.2.0/24', '0.0.0.0/0'],
    path: ['/data', '/', '/etc', '/var/run/docker.sock', 'data'],
    mountPath: ['/data', '/'],
    apiVersion: ['v1'],
    fieldPath: ['metadata.name'],
    schedule: ['0 * * * *'],
    verbs: words('get * escalate'),
    accessModes: words('ReadWriteOnce ReadWriteMany'),
    iqn: ['iqn.2001-04.com.example:x'],
    diskURI: ['https://host.example/x'],
    'quobyte.registry': ['host.example:7861'],
    'items.path': ['data'],
    'serviceAccountToken.path': ['token'],
    finalizers: ['example.com/x'],
    loadBalancerSourceRanges: ['192.0.2.0/24', '0.0.0.0/0'],
    'matchExpressions.operator': words('Exists In NotIn DoesNotExist'),
    'os.name': words('linux windows'),
    'sysctls.name': words(
      'net.ipv4.tcp_syncookies kernel.msgmax net.ipv4.ip_forward net.core.somaxconn kernel.shm_rmid_forced',
    ),
    'seLinuxOptions.type': words('container_t spc_t unconfined_t'),
    'seLinuxOptions.user': ['system_u'],
    'seLinuxOptions.role': ['system_r'],
    'roleRef.name': words('view cluster-admin'),
  }),
);

const PEER = { podSelector: {} };

/** Values for objects that need one of several fields, which a schema can't express. Keyed by field name. */
export const KNOWN_OBJECTS: ReadonlyMap<string, readonly object[]> = new Map(
  Object.entries({
    valueFrom: [{ secretKeyRef: { name: 'x', key: 'x' } }, { fieldRef: { fieldPath: 'metadata.name' } }],
    envFrom: [{ secretRef: { name: 'x' } }, { configMapRef: { name: 'x' } }],
    tolerations: [{ key: 'x', operator: 'Exists' }, { operator: 'Exists' }],
    matchExpressions: [{ key: 'x', operator: 'Exists' }],
    flocker: [{ datasetName: 'x' }],
    from: [PEER],
    to: [PEER],
  }),
);

/** Strings that are not valid as a label value: one for its characters, and one for its length. */
export const INVALID_LABEL_VALUES = ['Two words!', 'x'.repeat(64)];

export const KNOWN_KEYS: ReadonlyMap<string, readonly string[]> = new Map(
  ['limits', 'requests', 'hard', 'capacity'].map((name) => [name, words('cpu memory storage ephemeral-storage')]),
);

export const QUANTITIES = words('1 100m 128Mi 100Gi');

/** The fields that the Pod Security Standards restrict. */
export const STANDARD_FIELDS: ReadonlySet<string> = new Set(
  words(`securityContext privileged capabilities add drop procMount allowPrivilegeEscalation runAsUser runAsNonRoot
  seLinuxOptions seccompProfile appArmorProfile type user role windowsOptions hostProcess sysctls name hostNetwork hostPID
  hostIPC ports hostPort volumes hostPath livenessProbe readinessProbe startupProbe lifecycle postStart preStop httpGet
  tcpSocket host os`),
);

const ENTRY = /^(?:[\w@.-]+\s*=\s*)?"((?:[^\\]|\\[\\"]|\\x[\da-fA-F]{2})*)"$/;
const MAX_LINE_LENGTH = 4096;

/** Returns the name of every field of every built-in kind. */
export function defaultDictionary(): string[] {
  return [...new Set(definitionNames().flatMap((name) => Object.keys(getDefinition(name).properties ?? {})))];
}

/** Reads libFuzzer's format: `"token"` or `name="token"` on each line, and `#` before a comment. */
export function parseDictionary(text: string): { tokens: string[]; badLines: number[] } {
  const tokens: string[] = [];
  const badLines: number[] = [];
  for (const [index, written] of text.split(/\r\n|\r|\n/).entries()) {
    const line = written.trim();
    if (line === '' || line.startsWith('#')) continue;
    const [, token] = (line.length <= MAX_LINE_LENGTH && ENTRY.exec(line)) || [];
    if (token === undefined) badLines.push(index + 1);
    else
      tokens.push(
        token.replace(
          /\\([\\"])|(?:\\x..)+/g,
          (run, plain?: string) => plain ?? Buffer.from(run.replaceAll('\\x', ''), 'hex').toString(),
        ),
      );
  }
  return { tokens, badLines };
}
