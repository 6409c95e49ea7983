// Pods with one system container, for the daemon.
import { succeed } from './lxpod.ts';
import { pod } from './pods.ts';

export const WAITS_FOR_BOOT = { 'lxpod.io/wait-for-boot': 'true' };

/** The test images lack the locale that cloud-init sets by default. */
export const cloudConfig = (config) => `#cloud-config\n${JSON.stringify({ locale: 'C.UTF-8', ...config })}`;

export function machine(name, { image = 'local/debian', userData, annotations = WAITS_FOR_BOOT, spec, ...more } = {}) {
  const env = userData === undefined ? [] : [{ name: 'user-data', value: userData }];
  const metadata = { name, labels: { app: name }, annotations };
  return { ...pod(name, { name: 'main', image, env, ...more }, spec), metadata };
}

export const inMachine = async (name, script) => (await succeed('exec', name, '--', 'sh', '-ec', script)).trim();
