// How long policies take. After `npm run build`: npx tsx bench/policy.ts DIRECTORY, with a checkout of Kyverno's policies.
// Times are CPU times, which a busy machine disturbs least.
import { execFileSync } from 'node:child_process';
import { readdirSync, rmSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { buildSync } from 'esbuild';
import { describeMachine, measureInterleaved, report } from './measure.ts';

const root = resolve(import.meta.dirname, '..');
const directory = resolve(process.argv[2] ?? join(root, '../shared/kyverno'));

function bundle(name, contents) {
  const outfile = join(root, 'dist', `bench-${name}.js`);
  const banner = {
    js: "import { createRequire as makeRequire } from 'node:module'; const require = makeRequire(import.meta.url);",
  };
  buildSync({ stdin: { contents, resolveDir: root }, outfile, bundle: true, format: 'esm', platform: 'node', banner });
  return outfile;
}

/** The CPU time of a whole process, start-up included. */
function cpuOf(...command) {
  const script = 'TIMEFORMAT="%3U %3S"; { time "$@" >/dev/null 2>&1; } 2>&1; true';
  const [user, system] = execFileSync('bash', ['-c', script, '-', process.execPath, ...command], {
    encoding: 'utf8',
  }).split(' ');
  return (Number(user) + Number(system)) * 1000;
}

const parser = bundle(
  'parse',
  `import { readdirSync, readFileSync } from 'node:fs';
   import { readManifests } from './src/kube/manifest/read.ts';
   for (const file of readdirSync(process.argv[2], { recursive: true })) {
     if (/\\.ya?ml$/.test(file)) readManifests(readFileSync(process.argv[2] + '/' + file, 'utf8'));
   }`,
);
const engine = bundle(
  'engine',
  ['engine/engine', 'engine/resolver', 'loader/load', 'engine/request']
    .map((name) => `export * from './src/kube/policy/${name}.ts';`)
    .join(''),
);

try {
  console.log(describeMachine());
  const suites = {
    'only parsing the files': () => cpuOf(parser, directory),
    'lxpod policy test': () => cpuOf(join(root, 'dist/lxpod.js'), 'policy', 'test', directory),
  };
  report('All suites', await measureInterleaved(suites, { rounds: Number(process.env.ROUNDS ?? 5), warmUps: 0 }), {
    against: 'only parsing the files',
  });

  const { runEngine, createRequest, createResolver, loadPolicies } = await import(engine);
  const container = (name) => ({
    name,
    image: 'registry.example/shop:1',
    ports: [{ containerPort: 8080 }],
    securityContext: { allowPrivilegeEscalation: false, capabilities: { drop: ['ALL'] } },
  });
  const podRequest = () =>
    createRequest({
      apiVersion: 'v1',
      kind: 'Pod',
      metadata: { name: 'shop', namespace: 'default' },
      spec: {
        securityContext: { runAsNonRoot: true, seccompProfile: { type: 'RuntimeDefault' } },
        initContainers: [container('prepare')],
        containers: [container('web'), container('cache')],
        volumes: [{ name: 'scratch', emptyDir: {} }],
      },
    });
  console.log('\nAdmitting a Pod of three containers');
  for (const name of readdirSync(directory).filter((each) => each.startsWith('pod-security'))) {
    const { set } = await loadPolicies([join(directory, name)]);
    const [resolver, count] = [createResolver(), 200];
    const sample = () => {
      const begun = process.cpuUsage();
      for (let done = 0; done < count; done++) runEngine(set, podRequest(), resolver);
      const { user, system } = process.cpuUsage(begun);
      return (user + system) / 1000 / count;
    };
    const { median } = (await measureInterleaved({ sample }, { rounds: 5 })).sample;
    console.log(`  ${name}: ${set.policies.length} policies, ${median.toFixed(2)} ms`);
  }
} finally {
  for (const file of [parser, engine]) rmSync(file);
}
