// Finds CDI devices in the spec directories. The files are read anew for each container that asks for a device.
import { readFile, stat } from 'node:fs/promises';
import { join } from 'node:path';
import { errorMessage, ignoring, LxpodError } from '../../base/errors.ts';
import { listDirectory } from '../../base/host/files.ts';
import { formatMebibytes, MAX_OBJECT_BYTES } from '../../kube/machinery/limits.ts';
import { type CdiSpec, type ContainerEdits, parseSpec, QUALIFIED_NAME } from './spec.ts';

/** A device in an earlier directory hides one of the same name in a later one. */
export const SPEC_DIRECTORIES: readonly string[] = ['/var/run/cdi', '/etc/cdi'];

export interface ResolvedEdits extends ContainerEdits {
  /** The device that they belong to, and its file. */
  readonly origin: string;
}

interface SpecFile {
  readonly path: string;
  readonly spec?: CdiSpec;
  /** Why there is no `spec`. */
  readonly problem?: string;
}

/** Returns the edits of the named devices, in order. A file's common edits come once, before its first device. */
export async function resolveEdits(names: readonly string[], directories: readonly string[]): Promise<ResolvedEdits[]> {
  const listings = await Promise.all(directories.map(readDirectory));
  const used = new Set<string>();
  return names.flatMap((name) => {
    if (!QUALIFIED_NAME.test(name))
      throw new LxpodError('invalid', `${JSON.stringify(name)} is not the name of a CDI device, VENDOR/CLASS=NAME`);
    const definitions = listings.map((files) =>
      files.flatMap(({ path, spec }) => {
        const device = spec?.devices.find((each) => `${spec.kind}=${each.name}` === name);
        return device ? [{ path, common: spec?.containerEdits, own: device.containerEdits }] : [];
      }),
    );
    const [found, rival] = definitions.find((each) => each.length > 0) ?? [];
    const unresolvable = (why: string): Error => new LxpodError('invalid', `unresolvable CDI device ${name}: ${why}`);
    if (!found) throw unresolvable(explainAbsence(listings.flat(), directories));
    if (rival) throw unresolvable(`both ${found.path} and ${rival.path} define it`);
    const edits = used.has(found.path) ? [found.own] : [found.common, found.own];
    used.add(found.path);
    return edits.map((each) => ({ ...each, origin: `the CDI device ${name} in ${found.path}` }));
  });
}

function explainAbsence(files: readonly SpecFile[], directories: readonly string[]): string {
  const broken = files.flatMap(({ path, problem }) => (problem ? [`${path} is ignored: ${problem}`] : []));
  return [`no spec in ${directories.join(' or ')} defines it`, ...broken].join('; ');
}

async function readDirectory(directory: string): Promise<SpecFile[]> {
  const names = (await listDirectory(directory).catch(ignoring('ENOTDIR'))) ?? [];
  const paths = names.filter((name) => /\.(json|yaml)$/.test(name)).map((name) => join(directory, name));
  const files: SpecFile[] = [];
  for (const path of paths.sort())
    files.push(await readSpecFile(path).catch((error: unknown) => ({ path, problem: errorMessage(error) })));
  return files;
}

async function readSpecFile(path: string): Promise<SpecFile> {
  const stats = await stat(path);
  if (!stats.isFile()) return { path, problem: 'it is not a regular file' };
  if (stats.size > MAX_OBJECT_BYTES) return { path, problem: `it is larger than ${formatMebibytes(MAX_OBJECT_BYTES)}` };
  return { path, spec: parseSpec(await readFile(path, 'utf8')) };
}
