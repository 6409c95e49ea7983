import { existsSync, readFileSync } from 'node:fs';
import { run } from './host.ts';

/** The freezer files of the Pods' cgroups that are frozen. */
export const frozenCgroups = () =>
  run(
    'find',
    '/sys/fs/cgroup/',
    '-ignore_readdir_race',
    '(',
    '-name',
    'freezer.state',
    '-o',
    '-name',
    'cgroup.freeze',
    ')',
    '-path',
    '*lxpod-*',
  )
    .split('\n')
    .filter((file) => existsSync(file) && /^(FR|1)/.test(readFileSync(file, 'utf8')));
