// lxpod's provider beside HashiCorp's, under OpenTofu, on a real API server with its admission.
import { readFileSync, rmSync } from 'node:fs';
import { resolve } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { createProvider } from '../../src/addons/terraform/provider.ts';
import { readKubeconfig } from '../../src/client/cluster/kubeconfig.ts';
import { checkPaths } from '../../src/kube/manifest/check.ts';
import { startCriDaemon } from '../e2e/support/cri.ts';
import { lxpod, manifestFile, succeed } from '../e2e/support/lxpod.ts';
import { IDLE, pod as podOf, shell } from '../e2e/support/pods.ts';
import { apply, getPod, kubectl, object, startCluster } from '../kubelet/cluster.ts';
import { has } from '../support/prerequisites.ts';
import { FULL_POD } from '../support/terraform-pods.ts';
import { ANY_PHASE, importsOf, READ_EXAMPLE, withLine, workspace } from '../support/tofu.ts';

const shared = resolve(process.env.SHARED_DIR ?? '../shared');
const settings = `config_path = "${process.env.KUBECONFIG}"`;
const FLAGS = '-parallelism=20';

/** Each path of a schema with its type. Blocks are lists of objects. */
function pathsOf({ attributes = {}, blocks = {}, block_types: theirs = {} }, above = '') {
  const ofType = (path, type) => {
    const fields = type[1]?.[0] === 'object' && type[1][1];
    if (!fields) return [[path, [type].flat().join(' of ')]];
    return [
      [path, 'list of object'],
      ...Object.entries(fields).flatMap(([name, each]) => ofType(`${path}.${name}`, each)),
    ];
  };
  return [
    ...Object.entries(attributes).flatMap(([name, { type }]) => ofType(above + name, type)),
    ...Object.entries({ ...blocks, ...theirs }).flatMap(([name, each]) => [
      [above + name, 'list of object'],
      ...pathsOf(each.block ?? each, `${above}${name}.`),
    ]),
  ];
}

test("the schemas have every path of the page and of HashiCorp's provider, with its type", () => {
  const { dataSources, resources } = createProvider();
  const upstream = JSON.parse(readFileSync(`${shared}/terraform/upstream-pod-schema.json`, 'utf8'));
  const rows = readFileSync(`${shared}/terraform/seed-paths.tsv`, 'utf8').trim().split('\n');
  const page = rows
    .map((row) => row.split('\t'))
    .map(([path, type]) => [
      path,
      type
        .toLowerCase()
        .replace('boolean', 'bool')
        .replace(/^block.*/, 'list of object'),
    ]);
  expect(page).toHaveLength(677);
  const missing = (ours, theirs) => {
    const types = new Map(pathsOf(ours.schema));
    return theirs.filter(([path, type]) => types.get(path) !== type);
  };
  for (const name of ['kubernetes_pod', 'kubernetes_pod_v1']) {
    expect(missing(dataSources[name], [...page, ...pathsOf(upstream.data_source_schemas[name].block)])).toEqual([]);
    expect(missing(resources[name], pathsOf(upstream.resource_schemas[name].block))).toEqual([]);
  }
});

describe.runIf(has('OpenTofu'))('on a cluster', () => {
  let daemon, stopCluster, pods, tofu;

  beforeAll(async () => {
    // The Pods' statuses can differ between two reads, so by default nothing runs them.
    daemon = process.env.WITH_KUBELET && (await startCriDaemon());
    stopCluster = await startCluster({ withNode: Boolean(daemon) });
    const { objects } = await checkPaths([`${shared}/pods/cases`, `${shared}/manifests`]);
    const found = objects.map(({ manifest }) => manifest.object).filter(({ kind }) => kind === 'Pod');
    pods = [...found, FULL_POD].map((pod, at) => ({
      ...pod,
      metadata: { ...pod.metadata, name: `p${at}`, namespace: undefined },
    }));
    const accounts = new Set(pods.flatMap(({ spec }) => spec.serviceAccountName ?? []));
    if (accounts.size > 0) await apply(...[...accounts].map((name) => object('ServiceAccount', name)));
    tofu = await workspace({ settings });
  });
  afterAll(async () => {
    if (daemon) await kubectl('delete', 'pods', '--all', '--grace-period=1');
    stopCluster?.();
    if (daemon) await daemon.stop();
  });

  test('every Pod is exported and applied, and then no plan has a change, before or after an import', async () => {
    expect(pods).toHaveLength(74);
    const { status, stdout, stderr } = await lxpod(['terraform', 'export', manifestFile(...pods)]);
    expect([status, stderr]).toEqual([0, '']);
    tofu.write('main.tf', withLine(stdout, ANY_PHASE));
    await tofu.apply(FLAGS);
    await tofu.expectNoChange();

    tofu.write('imports.tf', importsOf(tofu.instances()));
    rmSync(`${tofu.directory}/terraform.tfstate`);
    expect((await tofu.run('plan')).stdout).toContain(`${pods.length} to import, 0 to add, 0 to change, 0 to destroy`);
  });

  test('each is the Pod that its manifest makes', async () => {
    const list = {
      apiVersion: 'v1',
      kind: 'List',
      items: pods.map((pod) => ({ ...pod, metadata: { ...pod.metadata, name: `x${pod.metadata.name}` } })),
    };
    const made = await kubectl('create', '--dry-run=server', '-o', 'json', '-f', manifestFile(list));
    const expected = JSON.parse(`[${made.replace(/^\}\n\{/gm, '},{')}]`);
    const { items } = JSON.parse(await kubectl('get', 'pods', '-o', 'json'));
    const SETS = ['values', 'namespaces', 'supplementalGroups', 'monitors', 'targetWWNs'];
    const essence = ({ metadata: { labels, annotations }, spec }) =>
      JSON.parse(JSON.stringify({ labels, annotations, spec }).replace(/kube-api-access-\w+/g, ''), (key, value) =>
        key === 'nodeName' ? undefined : SETS.includes(key) ? value.sort() : value,
      );
    expect(expected).toHaveLength(pods.length);
    for (const pod of expected) {
      expect(essence(items.find(({ metadata }) => `x${metadata.name}` === pod.metadata.name))).toEqual(essence(pod));
    }
  });

  test("both providers read the same values, but for those that HashiCorp's loses", async () => {
    const names = [...pods.map(({ metadata }) => metadata.name), 'missing'];
    const read = async (provider) => {
      const reader = await workspace({ provider, settings });
      reader.write(
        'main.tf',
        `data "kubernetes_pod" "all" {\n for_each = toset(${JSON.stringify(names)})\n metadata { name = each.key }\n}`,
      );
      await reader.apply(FLAGS);
      return reader.instances('data');
    };
    const [ours, theirs] = [await read('lxpod'), await read('hashicorp')];
    expect(names.filter((name) => !ours[name].spec)).toEqual(['missing']);
    const differences = (mine, other, path) => {
      const isNested = mine && other && typeof other === 'object' && mine.length === other.length;
      // Of an object, the shared attributes count; of a map, all keys.
      const keys = isNested && Object.keys(/\[\d+\]$|^$/.test(path) ? other : { ...mine, ...other });
      if (keys)
        return keys.flatMap((key) =>
          differences(mine[key], other[key], Array.isArray(other) ? `${path}[${key}]` : `${path}.${key}`),
        );
      const place = path.replace(/\[\d+\]|^.*(?=\.namespace_selector)/g, '');
      return mine === other
        ? []
        : [`${place}: ${JSON.stringify(other)}, not ${mine.length ? 'one' : JSON.stringify(mine)}`];
    };
    const found = new Set(names.flatMap((name) => differences(ours[name], theirs[name], '')));
    // docs/guides/terraform.md lists these.
    expect([...found].sort()).toEqual([
      '.namespace_selector.match_expressions: null, not []',
      '.namespace_selector.match_labels: null, not {}',
      '.spec.volume.ceph_fs: [], not one',
      '.spec.volume.projected.sources.config_map.optional: false, not true',
    ]);
  });

  test("the page's example and its import work, with a host and a token from the environment", async () => {
    const example = manifestFile(podOf('terraform-example', shell(IDLE)));
    await kubectl('create', '-f', example);
    const { server, ca, token } = (await readKubeconfig([process.env.KUBECONFIG])).access;
    const env = { KUBE_HOST: server, KUBE_CLUSTER_CA_CERT_DATA: ca, KUBE_TOKEN: token };
    const own = await workspace();
    const exported = await succeed('terraform', 'export', example);
    own.write('main.tf', READ_EXAMPLE + exported.replace('"terraform_example"', '"example"'));
    await own.run('import kubernetes_pod.example default/terraform-example', env);
    expect((await own.run('apply -auto-approve', env)).output).toContain('0 added, 0 changed, 0 destroyed');
    const found = { metadata: [{ uid: (await getPod('terraform-example')).metadata.uid }] };
    expect([own.instances('data').test, own.instances().example]).toMatchObject([found, found]);
  });
});
