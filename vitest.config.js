import { defineConfig } from 'vitest/config';

export default defineConfig({
  test: {
    projects: [
      { test: { name: 'unit', include: ['test/unit/**/*.test.js'], testTimeout: 30_000 } },
      // These share one engine, inside test/host/run, and compare what is on the host before and after.
      {
        test: {
          name: 'e2e',
          include: ['test/e2e/**/*.test.js'],
          testTimeout: 120_000,
          hookTimeout: 120_000,
          fileParallelism: false,
        },
      },
      // A cluster leaves its rules and cgroups all over a host, so these get one of their own.
      { test: { name: 'kubelet', include: ['test/kubelet/**/*.test.js'], maxConcurrency: 4, fileParallelism: false } },
      // The same, for those that read reference data from outside the repository: SHARED_DIR, or ../shared.
      {
        test: {
          name: 'shared',
          include: ['test/shared/**/*.test.js'],
          testTimeout: 600_000,
          hookTimeout: 120_000,
          fileParallelism: false,
        },
      },
    ],
  },
});
