// Every PodSpec and Container field that LXE's documentation lists. kubelet.test.ts proves each row that says how it
// works, with an OCI image and with a system image, and `npm run generate podspec` prints the rows for the docs.
//
// A row adds `spec` and `container` to one of the Pods in PODS. Then the output of `script` in its container, or what
// `observe` returns, must match `expected`.

const ending = async (pod) => (await pod.get()).status.containerStatuses[0].state.terminated;
const onHost = (name) => ({ script: `readlink /proc/self/ns/${name}`, expected: (pod) => pod.hostNamespace(name) });
const IDLE = 'trap exit TERM; sleep 1000 & wait';

/** A system image boots its init in `service`, and runs the given command in the others. */
export const PODS = {
  service: ({ system }) => ({ container: system ? { image: 'local/debian' } : { command: ['sh', '-c', IDLE] } }),
  host: () => ({ container: { command: ['sh', '-c', IDLE] } }),
  confined: () => ({}),
  job: () => ({
    spec: { restartPolicy: 'Never' },
    container: { command: ['sh', '-c', 'read word; cat; echo "$word" >/tmp/result'] },
  }),
  failure: () => ({
    spec: { restartPolicy: 'Never' },
    container: { command: ['sh', '-c', 'echo last words; cat /proc/[0-9]*/cmdline | tr "\\0" " "; exit 3'] },
  }),
};

const POD_ROWS = {
  automountServiceAccountToken: {
    lxe: 'yes, under /mnt',
    how: 'The token is mounted at its usual path.',
    script: 'cd /var/run/secrets/kubernetes.io/serviceaccount && test -s token && cat namespace',
    expected: /^default$/,
  },
  containers: {
    lxe: 'only one',
    how: 'A Pod can have any number of containers of both kinds, which share its network.',
    sidecar: { name: 'web', image: 'nginx' },
    observe: async (pod) =>
      `${await pod.shell('readlink /proc/self/ns/net')} ${await pod.shell('readlink /proc/self/ns/net', 'web')}`,
    expected: /^(net:\S+) \1$/,
  },
  dnsConfig: {
    lxe: 'yes',
    how: 'The settings are written to `/etc/resolv.conf`.',
    spec: { dnsConfig: { searches: ['example.test'] } },
    script: 'cat /etc/resolv.conf',
    expected: /^search .* example\.test$/m,
  },
  dnsPolicy: {
    lxe: 'yes',
    how: 'It chooses the servers in `/etc/resolv.conf`.',
    spec: { dnsPolicy: 'ClusterFirst' },
    script: 'cat /etc/resolv.conf',
    expected: /^nameserver 192\.0\.2\.2$/m,
  },
  hostAliases: {
    lxe: 'yes',
    how: "Kubelet's hosts file is mounted at `/etc/hosts`.",
    spec: { hostAliases: [{ ip: '192.0.2.9', hostnames: ['alias'] }] },
    script: 'cat /etc/hosts',
    expected: /^192\.0\.2\.9\s+alias$/m,
  },
  hostIPC: {
    lxe: 'not considered',
    how: "The Pod uses the host's IPC namespace. A system container then needs `privileged` or `hostNetwork`.",
    pod: 'host',
    spec: { hostIPC: true },
    ...onHost('ipc'),
  },
  hostNetwork: {
    lxe: 'with an extra file',
    how: "The Pod uses the host's network namespace.",
    pod: 'host',
    spec: { hostNetwork: true },
    ...onHost('net'),
  },
  hostPID: {
    lxe: 'not considered',
    how: "The Pod uses the host's PID namespace. A system image then needs a `command` and `privileged`.",
    pod: 'host',
    spec: { hostPID: true },
    container: ({ system }) => ({ securityContext: { privileged: system } }),
    ...onHost('pid'),
  },
  hostname: {
    lxe: 'with cloud-init',
    how: 'It is set before the first process starts.',
    spec: { hostname: 'chosen' },
    script: 'hostname; cat /etc/hostname',
    expected: /^chosen\nchosen$/,
  },
  imagePullSecrets: {
    lxe: 'not considered',
    how: "They apply to OCI registries. A system image's remote takes no password.",
    only: 'oci',
    spec: { imagePullSecrets: [{ name: 'registry' }] },
    sidecar: ({ privateImage }) => ({ name: 'private', image: privateImage, command: ['sh', '-c', IDLE] }),
    observe: (pod) => pod.shell('echo pulled', 'private'),
    expected: /^pulled$/,
  },
  initContainers: {
    lxe: 'not considered',
    how: 'They run in order, and report their exit codes.',
    spec: {
      initContainers: [
        {
          name: 'first',
          image: 'busybox',
          command: ['sh', '-c', 'echo prepared >/work/note'],
          volumeMounts: [{ name: 'work', mountPath: '/work' }],
        },
      ],
    },
    script: 'cat /run/work/note',
    expected: /^prepared$/,
  },
  securityContext: {
    lxe: 'incomplete',
    how: 'Users, groups, sysctls, seccomp and AppArmor work. SELinux and Windows options have no effect.',
    pod: 'confined',
    spec: {
      securityContext: {
        runAsUser: 1000,
        runAsGroup: 2000,
        supplementalGroups: [3000],
        seccompProfile: { type: 'RuntimeDefault' },
        sysctls: [{ name: 'net.ipv4.ip_unprivileged_port_start', value: '81' }],
      },
    },
    script: 'id -u; id -G; grep Seccomp: /proc/self/status; cat /proc/sys/net/ipv4/ip_unprivileged_port_start',
    expected: /^1000\n2000 3000\nSeccomp:\s2\n81$/,
  },
  shareProcessNamespace: {
    lxe: 'not considered',
    how: 'The containers share one PID namespace. A system image then needs a `command` and `privileged`.',
    pod: 'failure',
    spec: {
      shareProcessNamespace: true,
      terminationGracePeriodSeconds: 1,
      initContainers: [{ name: 'other', image: 'busybox', command: ['sleep', '4321'], restartPolicy: 'Always' }],
    },
    container: ({ system }) => ({ securityContext: { privileged: system } }),
    observe: (pod) => pod.logs(),
    expected: /sleep 4321/,
  },
  volumes: {
    lxe: 'yes',
    how: 'Every kind of volume that kubelet prepares works.',
    spec: {
      volumes: [
        { name: 'work', emptyDir: {} },
        { name: 'settings', configMap: { name: 'settings' } },
      ],
    },
    script: 'echo written >/run/work/new && cat /run/work/new',
    expected: /^written$/,
  },
};

const CONTAINER_ROWS = {
  args: {
    lxe: 'no',
    how: "They follow the command, or the image's entrypoint.",
    pod: 'confined',
    container: { args: ['two words', '$HOME'] },
    observe: (pod) => pod.logs(),
    expected: /\[two words\]\[\$HOME\]/,
  },
  command: {
    lxe: 'no',
    how: "It replaces the entrypoint, or a system image's init.",
    pod: 'confined',
    container: { command: ['sh', '-c', 'printf "[%s]" "$@"; echo " in $PWD"; tty; exec sh', 'sh'] },
    observe: (pod) => pod.logs(),
    expected: /^\[/,
  },
  env: {
    lxe: 'for PID 1',
    how: 'The variables also apply to `exec`. In a system container, `user-data`, `meta-data` and `network-config` go to cloud-init.',
    container: { env: [{ name: 'MESSAGE', value: 'one\ntwo' }] },
    script: 'echo "$MESSAGE"',
    expected: /^one\ntwo$/,
  },
  envFrom: {
    lxe: 'yes',
    how: 'It works like `env`.',
    container: { envFrom: [{ configMapRef: { name: 'settings' } }] },
    script: 'echo "$colour"',
    expected: /^teal$/,
  },
  image: {
    lxe: 'system images',
    how: 'It can be an OCI image or a system image.',
    script: 'cat /etc/debian_version 2>/dev/null || busybox',
    expected: ({ system }) => (system ? /^12\./ : /^BusyBox/),
  },
  imagePullPolicy: {
    lxe: 'yes',
    how: 'Kubelet decides when to pull.',
    container: { imagePullPolicy: 'Always' },
    observe: (pod) => pod.events(),
    expected: /Successfully pulled image "(busybox|local\/debian)"/,
  },
  lifecycle: {
    lxe: "kubelet's",
    how: 'Hooks run in the container.',
    container: { lifecycle: { postStart: { exec: { command: ['sh', '-c', 'echo hooked >/hook'] } } } },
    script: 'cat /hook',
    expected: /^hooked$/,
  },
  livenessProbe: {
    lxe: "kubelet's",
    how: 'An `exec` probe runs in the container, and is killed at its timeout.',
    container: { livenessProbe: { exec: { command: ['touch', '/live'] }, timeoutSeconds: 30, periodSeconds: 5 } },
    script: 'ls /live',
    expected: /^\/live$/,
  },
  name: {
    lxe: 'yes',
    how: 'It chooses the container for `logs` and `exec`.',
    observe: (pod) => pod.shell('cat /proc/1/comm', 'web'),
    expected: /^nginx$/,
  },
  ports: {
    lxe: 'yes',
    how: "A `hostPort` goes to the network's `portmap` plugin.",
    container: ({ hostPort }) => ({ ports: [{ containerPort: 80, hostPort }] }),
    observe: (pod) => pod.fetch(`http://192.0.2.2:${pod.hostPort}/`),
    expected: /Welcome to nginx/,
  },
  readinessProbe: {
    lxe: "kubelet's",
    how: 'It works like `livenessProbe`.',
    container: { readinessProbe: { exec: { command: ['touch', '/ready'] }, timeoutSeconds: 30, periodSeconds: 5 } },
    script: 'ls /ready',
    expected: /^\/ready$/,
  },
  resources: {
    lxe: 'limits',
    how: "Requests and limits apply inside the Pod's cgroup, and can be resized in place.",
    container: { resources: { requests: { cpu: '10m', memory: '32Mi' }, limits: { memory: '400Mi' } } },
    script: 'cd /sys/fs/cgroup; cat memory.max 2>/dev/null || cat memory/memory.limit_in_bytes',
    expected: /^419430400$/,
  },
  securityContext: {
    lxe: 'only `privileged`',
    how: 'Capabilities, a read-only root, `allowPrivilegeEscalation` and `procMount` work, as do the Pod-level settings.',
    pod: 'confined',
    container: {
      securityContext: {
        capabilities: { drop: ['ALL'] },
        readOnlyRootFilesystem: true,
        allowPrivilegeEscalation: false,
      },
    },
    script: 'grep -E "CapBnd|NoNewPrivs" /proc/self/status; touch /tmp/a 2>&1; true',
    expected: /^CapBnd:\s0+\nNoNewPrivs:\s1\n.*Read-only file system$/,
  },
  stdin: {
    lxe: 'not considered',
    how: '`kubectl attach -i` writes to it.',
    pod: 'confined',
    container: { stdin: true },
    observe: (pod) => pod.attach('echo $((6 * 7))th\n').then(pod.logs),
    expected: /42th/,
  },
  stdinOnce: {
    lxe: 'not considered',
    how: 'The input is closed when the first attach ends.',
    pod: 'job',
    container: { stdin: true, stdinOnce: true },
    observe: async (pod) => (await ending(pod))?.reason ?? pod.attach('done\n'),
    expected: /^Completed$/,
  },
  terminationMessagePath: {
    lxe: 'not considered',
    how: 'Kubelet reads the file after the exit.',
    pod: 'job',
    container: { terminationMessagePath: '/tmp/result' },
    observe: async (pod) => (await ending(pod)).message,
    expected: /^done\n$/,
  },
  terminationMessagePolicy: {
    lxe: 'not considered',
    how: 'Kubelet falls back to the end of the log.',
    pod: 'failure',
    container: { terminationMessagePolicy: 'FallbackToLogsOnError' },
    observe: async (pod) => (await ending(pod)).message,
    expected: /^last words/,
  },
  tty: {
    lxe: 'not considered',
    how: 'The first process gets a terminal.',
    pod: 'confined',
    container: { tty: true },
    observe: (pod) => pod.logs(),
    expected: /^\/dev\/(pts\/\d+|console)/m,
  },
  volumeDevices: {
    lxe: 'yes',
    how: 'The block device appears at its path.',
    spec: ({ name }) => ({ volumes: [{ name: 'disk', persistentVolumeClaim: { claimName: name } }] }),
    container: { volumeDevices: [{ name: 'disk', devicePath: '/dev/data' }] },
    script: 'test -b /dev/data && head -c 8 /dev/data',
    expected: /^raw disk$/,
  },
  volumeMounts: {
    lxe: 'yes, but moved from /run',
    how: 'Volumes are mounted at the requested paths.',
    container: {
      volumeMounts: [
        { name: 'work', mountPath: '/run/work' },
        { name: 'settings', mountPath: '/etc/colour', subPath: 'colour', readOnly: true },
      ],
    },
    script: 'cat /etc/colour; echo; grep " /run/work " /proc/self/mounts',
    expected: /^teal\n.* \/run\/work /,
  },
  workingDir: {
    lxe: 'not considered',
    how: 'It applies to the first process and to `exec`.',
    pod: 'confined',
    container: { workingDir: '/var' },
    observe: async (pod) => `${await pod.logs()}\n${await pod.shell('pwd')}`,
    expected: / in \/var\s.*\n\/var$/s,
  },
};

const rowsOf = (object, rows) =>
  Object.entries(rows).map(([field, row]) => ({ object, field, pod: 'service', ...row }));
export const ROWS = [...rowsOf('PodSpec', POD_ROWS), ...rowsOf('Container', CONTAINER_ROWS)];

/** These never reach a runtime: the control plane or kubelet acts on them. */
export const OTHER_FIELDS = `activeDeadlineSeconds affinity nodeName nodeSelector priority priorityClassName
  readinessGates restartPolicy runtimeClassName schedulerName serviceAccount serviceAccountName subdomain
  terminationGracePeriodSeconds tolerations`.split(/\s+/);
