// Prepares a copy of a root for becoming an image, so that each machine that starts from it gets an identity of its own.
import type { Engine } from '../../../runtime/engine/engine.ts';
import { type Instance, instanceUrl, patchInstance } from '../../../runtime/engine/instance-api.ts';
import { DISK_ID_MAP_KEY } from '../../../runtime/engine/keys.ts';
import { parseEngineIdRanges } from '../../../runtime/security/user-namespace.ts';
import { CLOUD_INIT_ID_FILE } from '../plan/original.ts';
import { readInstanceFiles } from './instance-files.ts';

/** lxpod creates these as empty files if the root lacks them, to mount the Pod's own on them. */
const MOUNT_POINTS = ['/etc/hostname', '/etc/hosts', '/etc/resolv.conf'];
/** systemd fills this file if it is empty. Machines that share its ID get the same DHCP lease. */
const MACHINE_ID_FILE = '/etc/machine-id';
/** systemd would fill it from this copy. D-Bus makes the copy again if it is missing. */
const DBUS_MACHINE_ID_FILE = '/var/lib/dbus/machine-id';
const DELETED_FILES = [DBUS_MACHINE_ID_FILE, CLOUD_INIT_ID_FILE];
const SEED = '/var/lib/cloud/seed/nocloud-net';

const setting = (key: string, fallback = ''): string =>
  `{{ config_get("cloud-init.${key}", config_get("user.${key}", "${fallback}"))|safe }}\n`;

/** The engine's templates for the files that differ between instances. */
const TEMPLATES: Readonly<Record<string, string>> = {
  '/etc/hostname': '{{ container.name }}\n',
  [`${SEED}/meta-data`]: `instance-id: {{ container.name }}\nlocal-hostname: {{ container.name }}\n{{ config_get("user.meta-data", "")|safe }}\n`,
  [`${SEED}/user-data`]: setting('user-data', '#cloud-config'),
  [`${SEED}/vendor-data`]: setting('vendor-data', '#cloud-config'),
  [`${SEED}/network-config`]: setting('network-config'),
};

export async function generalize(engine: Engine, instance: string): Promise<void> {
  const url = (below: string, path: string): string =>
    `${instanceUrl(instance)}/${below}?path=${encodeURIComponent(path)}`;
  const copy = await engine.call<Instance & { architecture: string }>('GET', instanceUrl(instance));
  // LXD 5.0's file API fails if the map has a range twice, which LXD itself writes for `raw.idmap`.
  const map = JSON.stringify(parseEngineIdRanges(copy.config[DISK_ID_MAP_KEY] ?? '[]'));
  await patchInstance(engine, instance, { config: { [DISK_ID_MAP_KEY]: map } });
  const paths = new Set([...MOUNT_POINTS, MACHINE_ID_FILE, ...DELETED_FILES, ...Object.keys(TEMPLATES)]);
  const files = await readInstanceFiles(engine, copy, [...paths]);
  for (const [path, text] of files) {
    if (DELETED_FILES.includes(path) || (text === '' && MOUNT_POINTS.includes(path)))
      await engine.call('DELETE', url('files', path));
    else if (path === MACHINE_ID_FILE) await engine.call('POST', url('files', path), { body: new Uint8Array() });
  }

  // A root that comes from a volume or a backup has lost its image's templates.
  const metadataUrl = `${instanceUrl(instance)}/metadata`;
  const metadata = await engine.find<{ architecture?: string; templates?: object | null }>(metadataUrl);
  if (Object.keys(metadata?.templates ?? {}).length > 0) return;
  const templates: Record<string, object> = {};
  for (const [path, text] of Object.entries(TEMPLATES).filter(([each]) => files.get(each))) {
    const template = `${path.replace(/.*\//, '')}.tpl`;
    await engine.call('POST', url('metadata/templates', template), { body: Buffer.from(text) });
    templates[path] = { when: ['create', 'copy'], template };
  }
  const { architecture } = copy;
  const body = { ...metadata, architecture, creation_date: Math.floor(Date.now() / 1000), templates };
  await engine.callAndWait('PUT', metadataUrl, { body });
}
