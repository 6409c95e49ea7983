// Devices that no container may open unless it is given them, and CDI specs for them.
import { mkdirSync, rmSync, truncateSync, writeFileSync } from 'node:fs';
import { run, scratchDirectory } from './host.ts';

/** A loop device that starts with this text. Loop devices outlive the test host, so call `detach`. */
export function loopDevice(text) {
  const disk = `${scratchDirectory()}/disk`;
  writeFileSync(disk, text);
  truncateSync(disk, 2 ** 20);
  const path = run('losetup', '--find', '--show', disk).trim();
  return { path, detach: () => run('losetup', '--detach', path) };
}

/** Writes a spec with the given edits for each device's name, and returns a function that removes it. */
export function writeCdiSpec(kind, edits) {
  const devices = Object.entries(edits).map(([name, containerEdits]) => ({ name, containerEdits }));
  const file = `/var/run/cdi/${kind.replace('/', '-')}.json`;
  mkdirSync('/var/run/cdi', { recursive: true });
  writeFileSync(file, JSON.stringify({ cdiVersion: '1.0.0', kind, devices }));
  return () => rmSync(file);
}
