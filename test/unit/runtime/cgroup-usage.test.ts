import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { expect, onTestFinished, test } from 'vitest';
import { readUsage } from '../../../src/runtime/cgroups/usage.ts';

/** The same cgroup in the files of each version. */
const FILES = {
  1: {
    'cpuacct.usage': '3000000000\n',
    'cpuacct.stat': 'user 200\nsystem 100\n',
    'cpu.stat': 'nr_periods 10\nnr_throttled 4\nthrottled_time 5000\n',
    'memory.usage_in_bytes': '1000\n',
    'memory.max_usage_in_bytes': '1200\n',
    'memory.failcnt': '6\n',
    'memory.oom_control': 'oom_kill_disable 0\nunder_oom 0\noom_kill 2\n',
    'memory.stat':
      'cache 0\nrss 0\nhierarchical_memory_limit 4096\ntotal_cache 400\ntotal_rss 500\ntotal_rss_huge 0\n' +
      'total_mapped_file 50\ntotal_swap 7\ntotal_pgfault 8\ntotal_pgmajfault 9\ntotal_inactive_file 300\n',
    'blkio.throttle.io_service_bytes_recursive': '8:0 Read 512\n8:0 Write 1024\n8:0 Total 1536\nTotal 1536\n',
    'blkio.throttle.io_serviced_recursive': '8:0 Read 1\n8:0 Write 2\n8:0 Total 3\nTotal 3\n',
    'pids.current': '3\n',
  },
  2: {
    'cpu.stat':
      'usage_usec 3000000\nuser_usec 2000000\nsystem_usec 1000000\nnr_periods 10\nnr_throttled 4\nthrottled_usec 5\n',
    'memory.current': '1000\n',
    'memory.peak': '1200\n',
    'memory.max': '4096\n',
    'memory.swap.current': '7\n',
    'memory.events': 'low 0\nhigh 0\nmax 6\noom 3\noom_kill 2\noom_group_kill 1\n',
    'memory.stat': 'anon 500\nfile 400\nfile_mapped 50\nanon_thp 0\ninactive_file 300\npgfault 8\npgmajfault 9\n',
    'io.stat': '7:0 \n8:0 rbytes=512 wbytes=1024 rios=1 wios=2 dbytes=0 dios=0\n',
    'pids.current': '3\n',
  },
};

function read(version, files) {
  const directory = mkdtempSync(`${tmpdir()}/cgroup-`);
  onTestFinished(() => rmSync(directory, { recursive: true }));
  for (const [name, text] of Object.entries(files)) writeFileSync(`${directory}/${name}`, text);
  return readUsage({ version, file: (_, name) => `${directory}/${name}` }, '/pod');
}

test.each([1, 2])('the usage of a cgroup of version %i', (version) => {
  expect(read(version, FILES[version])).toEqual({
    time: expect.any(Number),
    cgroup: '/pod',
    cpuNanoseconds: 3e9,
    userNanoseconds: 2e9,
    systemNanoseconds: 1e9,
    throttling: { periods: 10, throttledPeriods: 4, nanoseconds: 5000 },
    memory: {
      usageBytes: 1000,
      workingSetBytes: 700,
      rssBytes: 500,
      cacheBytes: 400,
      mappedFileBytes: 50,
      swapBytes: 7,
      peakBytes: 1200,
      limitBytes: 4096,
      limitHits: 6,
      oomKills: 2,
      pageFaults: 8,
      majorPageFaults: 9,
    },
    io: [{ device: '8:0', readBytes: 512, writtenBytes: 1024, reads: 1, writes: 2 }],
    threads: 3,
  });
  expect(read(version, {})).toBeUndefined();
});

test.each([
  [1, { 'memory.stat': 'hierarchical_memory_limit 9223372036854771712\n' }],
  [2, { 'memory.stat': 'anon 0\n', 'memory.max': 'max\n' }],
])('a cgroup of version %i may lack a limit, and the files of other controllers', (version, files) => {
  expect(read(version, files)).toMatchObject({ cpuNanoseconds: 0, memory: { limitBytes: undefined }, io: [] });
});
