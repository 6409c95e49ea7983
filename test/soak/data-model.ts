// The expected contents of the PVCs: everything written to them, except where a command has asked for deletion.
import { readFileSync } from 'node:fs';
import { expect } from 'vitest';
import { PERSISTENT_VOLUMES, PVCS } from '../../src/kube/types/core.ts';
import { getRootInstance } from '../../src/kube/types/kept-roots.ts';
import { ENGINE } from '../e2e/support/host.ts';
import { lxpod } from '../e2e/support/lxpod.ts';
import { FILE, dataLocations } from './data-subjects.ts';

export class DataModel {
  writes = 0;
  #client;
  /** By the claim's UID. */
  #written = new Map();
  #named = new Set();

  constructor(client) {
    this.#client = client;
  }

  get size() {
    return this.#written.size;
  }

  /** Appends a line through each of the subject's running Pods. Returns whether every Pod did so. */
  async write(subject) {
    const written = await Promise.all(dataLocations(subject).map((place) => this.#writeTo(subject, place)));
    return written.every(Boolean);
  }

  /** Allows these PVCs, or by default all in the namespace, to be deleted. Call it before the command. */
  async name(namespace, names) {
    for (const { metadata } of (await this.#client.resource(PVCS, namespace).list()).items) {
      if (names && !names.includes(metadata.name)) continue;
      this.#named.add(metadata.uid);
      this.#written.delete(metadata.uid);
    }
  }

  /** A recovery cancels the deletions that were in progress. */
  forgetNamed() {
    this.#named.clear();
  }

  /** Checks that each PVC exists, and that the engine's pool has its lines. It needs no Pod. */
  async check() {
    for (const [uid, { subject, claim: name, text }] of this.#written) {
      const { metadata, spec, status } = await this.#client.resource(PVCS, subject.namespace).get(name);
      expect([metadata.uid, metadata.deletionTimestamp, status.phase], name).toEqual([uid, undefined, 'Bound']);
      const volume = await this.#client.resource(PERSISTENT_VOLUMES).get(spec.volumeName);
      const file = {
        claim: () => `${volume.spec.local.path}/file`,
        root: () => volume.spec.local.path + FILE,
        kept: () => `/var/lib/${ENGINE}/containers/${getRootInstance(volume)}/rootfs${FILE}`,
      }[subject.data]();
      expect(readFileSync(file, 'utf8'), name).toContain(text);
    }
  }

  async #writeTo(subject, { claim, target }) {
    const claims = this.#client.resource(PVCS, subject.namespace);
    const uidNow = async () => {
      const { metadata, status } = await claims.get(claim).catch(() => ({}));
      return status?.phase === 'Bound' && !metadata.deletionTimestamp && !this.#named.has(metadata.uid) && metadata.uid;
    };
    const uid = await uidNow();
    if (!uid) return false;
    const line = `line ${++this.writes}`;
    const script = `mkdir -p /data && echo ${line} >>${FILE} && cat ${FILE}`;
    const { status, stdout } = await lxpod(['-n', subject.namespace, 'exec', target, '--', 'sh', '-c', script]);
    if (status !== 0 || (await uidNow()) !== uid) return false;
    // A running Pod must see everything that was written to its PVC.
    expect(stdout, `${target} on ${claim}`).toContain(this.#written.get(uid)?.text ?? '');
    this.#written.set(uid, { subject, claim, text: stdout });
    return true;
  }
}
