import { defineConfig } from 'vitest/config';

// When scripts/test runs both engines, each takes a share of these. What differs between the engines has other tests.
const ON_ONE_ENGINE = {
  incus: [
    'access-parity',
    'accounts',
    'admission-parity',
    'api-parity',
    'apply-parity',
    'api-durability',
    'backup-host',
    'backup-schedule',
    'cri',
    'custom-resource-parity',
    'devices',
    'engine-installations',
    'firewall',
    'image-layers',
    'image-registry',
    'kubectl',
    'lan',
    'monitoring',
    'network',
    'nftables',
    'network-policy',
    'openapi-parity',
    'pod-agent',
    'pods-run',
    'proxy',
    'recover',
    'run',
    'scheduling-parity',
    'service-parity',
    'table-parity',
    'upgrade*',
    'walkthrough',
    'workloads',
    'kyverno',
    '*manifests',
  ],
  lxd: [
    'adopt',
    'backup',
    'cdi',
    'clock',
    'commands',
    'cri-fuzz',
    'dns',
    'engine-layouts',
    'examples',
    'extension-parity',
    'generated',
    'helm',
    'image-parity',
    'image-pull',
    'install',
    'ipv6',
    'isolation',
    'kubelet-pods',
    'lxe',
    'machine',
    'observability',
    'pod-cases',
    'pod-fields',
    'pods-compare',
    'policies',
    'quota-parity',
    'reset',
    'resolved',
    'scheduling',
    'services',
    'storage',
    'terraform*',
    'webhooks',
  ],
};
// The imitation of LXD's snap runs only these. When both engines are tested, it runs them in place of the plain LXD.
const ON_THE_SNAP = ['claims-on-btrfs', 'doctor', 'roots', 'runtime-*'];
// When both engines are tested, a second host with Incus takes these, which mostly wait.
const ON_A_SECOND_HOST = ['engine-commands', 'lan', 'machine-walkthrough', 'recover', 'roots'];

const { BOTH_ENGINES, LXPOD_ENGINE, SHARE } = process.env;
const toFiles = (names) => names.map((name) => `test/*/${name}.test.ts`);
const share = { snap: ON_THE_SNAP, second: ON_A_SECOND_HOST }[SHARE ?? ''];
const leftToOthers = {
  incus: [...ON_ONE_ENGINE.lxd, ...ON_A_SECOND_HOST],
  lxd: [...ON_ONE_ENGINE.incus, ...ON_THE_SNAP],
};
const exclude = toFiles((BOTH_ENGINES && !share && leftToOthers[LXPOD_ENGINE ?? '']) || []);

export default defineConfig({
  test: {
    projects: [
      { test: { name: 'unit', include: ['test/unit/**/*.test.ts'], testTimeout: 30_000 } },
      { test: { name: 'native', include: ['test/native/*.test.ts'], testTimeout: 30_000 } },
      // These start the API server or the built commands. They need no engine.
      { test: { name: 'integration', include: ['test/integration/**/*.test.ts'], testTimeout: 30_000 } },
      // These share one engine, inside test/host/run, and compare what is on the host before and after.
      {
        test: {
          name: 'e2e',
          include: share ? toFiles(share) : ['test/e2e/**/*.test.ts'],
          exclude,
          testTimeout: 120_000,
          hookTimeout: 120_000,
          fileParallelism: false,
        },
      },
      // A cluster leaves its rules and cgroups all over a host, so these get one of their own.
      { test: { name: 'kubelet', include: ['test/kubelet/**/*.test.ts'], maxConcurrency: 4, fileParallelism: false } },
      // These kill the engine and fill disks. Every wait in them has a limit of its own.
      {
        test: {
          name: 'soak',
          include: ['test/soak/**/*.test.ts'],
          exclude,
          testTimeout: 0,
          hookTimeout: 0,
          fileParallelism: false,
          disableConsoleIntercept: true,
        },
      },
      // Redis clusters that fail and change. REDIS_SITE says where they run: `machine`, or `kubelet`.
      {
        test: {
          name: 'redis',
          include: ['test/redis/*.test.ts'],
          fileParallelism: false,
          testTimeout: 300_000,
          hookTimeout: 300_000,
          maxConcurrency: 2,
        },
      },
      // PostgreSQL, systemd, s6 and container engines, from an image that test/programs/install builds.
      {
        test: {
          name: 'programs',
          include: ['test/programs/*.test.ts'],
          fileParallelism: false,
          testTimeout: 300_000,
          hookTimeout: 300_000,
        },
      },
      // systemd, cgroup v2 and AppArmor, in a virtual machine. It is slow, unless VM_ACCEL=kvm.
      { test: { name: 'vm', include: ['test/vm/*.test.ts'], testTimeout: 1_200_000, hookTimeout: 1_200_000 } },
      // A host of their own too, for those that read reference data from outside the repository: SHARED_DIR, or ../shared.
      {
        test: {
          name: 'shared',
          include: ['test/shared/**/*.test.ts'],
          exclude,
          testTimeout: 600_000,
          hookTimeout: 120_000,
          fileParallelism: false,
        },
      },
    ],
  },
});
