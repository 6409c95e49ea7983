// `lxpod check` beside an empty Node.js program, beside only parsing its input, and with ten times the input.
//
//   npx tsx bench/check.ts            CLOCK=cpu measures processor time, which a busy machine disturbs less
import { spawnSync } from 'node:child_process';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { describeMachine, measureInterleaved, report } from './measure.ts';

const root = `${import.meta.dirname}/..`;
const directory = mkdtempSync(`${tmpdir()}/lxpod-bench-`);

const pod = (name) => `apiVersion: v1
kind: Pod
metadata:
  name: ${name}
spec:
  containers:
    - name: web
      image: nginx:1.27
      ports:
        - containerPort: 80
`;

/** An application's four objects, which refer to one another. */
const application = (name) => `apiVersion: apps/v1
kind: Deployment
metadata:
  name: ${name}
spec:
  replicas: 2
  selector:
    matchLabels:
      app: ${name}
  template:
    metadata:
      labels:
        app: ${name}
    spec:
      containers:
        - name: web
          image: nginx:1.27
          ports:
            - name: http
              containerPort: 80
          env:
            - name: MODE
              valueFrom:
                configMapKeyRef:
                  name: ${name}
                  key: mode
          resources:
            requests:
              cpu: 100m
              memory: 64Mi
            limits:
              memory: 128Mi
          readinessProbe:
            httpGet:
              port: http
---
apiVersion: v1
kind: Service
metadata:
  name: ${name}
spec:
  selector:
    app: ${name}
  ports:
    - port: 80
      targetPort: http
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: ${name}
data:
  mode: fast
---
${pod(name)}`;

function fileOf(name, documents) {
  writeFileSync(`${directory}/${name}.yaml`, documents.join('---\n'));
  return `${directory}/${name}.yaml`;
}
const objects = (count) =>
  fileOf(
    count,
    Array.from({ length: count / 4 }, (_, index) => application(`app-${index}`)),
  );

/** One sample of a run of Node.js, timed by the shell. */
const node =
  (...args) =>
  () => {
    const script = 'TIMEFORMAT="%3R %3U %3S"; time "$@" >/dev/null';
    const { status, stderr } = spawnSync('bash', ['-c', script, 'bash', process.execPath, ...args], {
      cwd: root,
      // Extra certificates would add the same delay to every start of Node.js, and make the ratios look better.
      env: { ...process.env, NODE_EXTRA_CA_CERTS: undefined },
      encoding: 'utf8',
    });
    if (status !== 0) throw new Error(stderr);
    const [wall, user, system] = stderr.split(' ').map(Number);
    return 1000 * (process.env.CLOCK === 'cpu' ? user + system : wall);
  };
const check = (file) => node('dist/lxpod.js', 'check', file);
const parse = (file) => node('-e', 'require("js-yaml").loadAll(fs.readFileSync(process.argv[1], "utf8"))', file);

async function compare(title, contenders, options) {
  report(title, await measureInterleaved(contenders, options), { against: Object.keys(contenders)[0] });
}

console.log(describeMachine());
const [some, many] = [objects(10_000), objects(100_000)];
await compare('One Pod', { 'node -e 0': node('-e', '0'), 'lxpod check': check(fileOf('pod', [pod('web')])) });
await compare('10,000 objects', { "js-yaml's loadAll": parse(some), 'lxpod check': check(some) }, { rounds: 7 });
await compare(
  'Ten times the input',
  { '10,000 objects': check(some), '100,000 objects': check(many) },
  { rounds: 3, warmUps: 0 },
);
rmSync(directory, { recursive: true });
