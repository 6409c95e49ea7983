import type { Command } from 'commander';
import { ignoring } from '../../base/errors.ts';
import { pathsFromEnv } from '../../base/host/paths.ts';
import { findEngine } from '../../runtime/engine/engine.ts';
import { openImages } from '../../runtime/image/open.ts';
import type { Image, Images, PullOptions } from '../../runtime/images.ts';
import { chooseProject } from '../../runtime/service/project.ts';
import { addApiCommand, type EngineFlags, engineOption, engineProjectOption, formatOption } from '../cli/flags.ts';
import { printLine, printNotice, printWarning, reportError } from '../cli/messages.ts';
import { formatBytes, ProgressBar } from '../cli/printers/progress.ts';
import { printTable } from '../cli/printers/tab-writer.ts';
import { interruptible } from '../cli/program.ts';
import type { PublishFlags } from './adopt/publish.ts';

const NO_NAME = '<none>';

const NAMING_HELP = `
A name is a system image when it starts with local/ or with one of the engine's
remotes, such as images/ or ubuntu/, and has no tag but latest. Any other is an
OCI image. A registry in front (docker.io/ubuntu/nginx) forces an OCI image, and
system.lxpod/ forces a system image.

Examples:
  lxpod image pull nginx:1.27 images/debian/12
  lxpod image import app.tar --name example.com/app:1
  lxpod image list
  lxpod image remove nginx:1.27`;

export function register(program: Command): void {
  const image = program.command('image').description('Pull, list, import, publish and remove images.');
  image.addHelpText('after', NAMING_HELP);
  const add = (name: string, description: string, example: string): Command =>
    image
      .command(name)
      .description(description)
      .addOption(engineOption())
      .addOption(engineProjectOption())
      .addHelpText('after', `\nExample:\n  ${example}`);

  add('pull', 'pull images, and print their IDs', 'lxpod image pull nginx:1.27 images/debian/12')
    .argument('<name...>', 'an OCI image, or REMOTE/ALIAS for a system image')
    .action(pullImages);

  add('list', 'list the images on this host', 'lxpod image list -o json')
    .alias('ls')
    .addOption(formatOption('json', 'name'))
    .action(listImages);

  add('import', 'import an OCI or Docker archive', 'docker save app:1 -o app.tar && lxpod image import app.tar')
    .argument('<file>', 'from `docker save`, `podman save` or `skopeo copy`')
    .option('--name <name>', 'the name for the image, instead of the names in the archive')
    .action(importImages);

  addApiCommand(image, 'publish', ['pvc/nas.system.root nas-base', 'deployment/nas nas-base -n home'])
    .description("make a system image of a container's root, as it is at this moment")
    .argument('<source>', 'pvc/NAME, pod/NAME, or a workload such as deployment/NAME')
    .argument('<name>', "the image's alias in the engine. A Pod calls it local/NAME.")
    .option('-c, --container <name>', 'the system container, if the Pod has several')
    .action(async (source: string, name: string, flags: PublishFlags) =>
      (await import('./adopt/publish.ts')).publishImage(source, name, flags),
    );

  add('remove', 'remove image names, and delete images that have no name left', 'lxpod image remove nginx:1.27')
    .alias('rm')
    .argument('<name...>', 'a name, or an ID of 12 digits or more. Running containers keep their files.')
    .action(removeImages);
}

interface ImageFlags extends EngineFlags {
  readonly output?: 'json' | 'name';
  readonly name?: string;
}

async function pullImages(names: readonly string[], flags: ImageFlags): Promise<void> {
  const images = await openImageStore(flags);
  await interruptible(async (signal) => {
    const pull = async (name: string): Promise<void> => {
      const image = await withProgress(name, (onProgress) => images.pull(name, { signal, onProgress }));
      printTable([[image.id, name]]);
      warnAbout(image, name);
    };
    for (const name of names) if (!signal.aborted) await pull(name).catch(reportError);
  });
}

async function importImages(file: string, flags: ImageFlags): Promise<void> {
  const images = await openImageStore(flags);
  const imported = await interruptible((signal) =>
    withProgress(file, (onProgress) => images.import(file, { name: flags.name, signal, onProgress })),
  );
  printTable(imported.flatMap((image) => namesOf(image).map((name) => [image.id, name])));
  for (const image of imported) warnAbout(image, image.tags[0] ?? image.id);
  if (imported.some(({ tags }) => tags.length === 0)) {
    printNotice('The archive gives its image no name. To give it one, import it with --name.');
  }
}

async function removeImages(names: readonly string[], flags: ImageFlags): Promise<void> {
  const images = await openImageStore(flags);
  for (const name of names) await images.untag(name).then(() => printLine(`removed ${name}`), reportError);
}

async function listImages(flags: ImageFlags): Promise<void> {
  const images = await openImageStore(flags);
  const all = [...(await images.list()), ...(await images.listAliased())];
  const unique = [...new Map(all.map((image) => [image.id, image])).values()];
  if (flags.output === 'json') {
    const items = unique.map(({ id, kind, tags, digests, bytes }) => ({ id, kind, tags, digests, bytes }));
    process.stdout.write(`${JSON.stringify(items, null, 2)}\n`);
    return;
  }
  const rows = unique
    .flatMap((image) => namesOf(image).map((name) => ({ ...image, name })))
    .sort((a, b) => a.name.localeCompare(b.name));
  if (flags.output === 'name') printTable(rows.map(({ name, id }) => [name === NO_NAME ? id : name]));
  else if (rows.length === 0) printNotice('No images found.');
  else {
    const cells = rows.map(({ name, kind, id, bytes }) => [name, kind, id.slice(7, 19), formatBytes(bytes)]);
    printTable([['NAME', 'KIND', 'ID', 'SIZE'], ...cells]);
  }
}

function warnAbout(image: Image, name: string): void {
  if (image.kind === 'oci' && image.warning) printWarning(`${name}: ${image.warning}`);
}

function namesOf({ tags, digests }: Image): readonly string[] {
  return [tags, digests].find((names) => names.length > 0) ?? [NO_NAME];
}

/** OCI images need no engine, so a missing engine is an error only if `--engine` names it. */
async function openImageStore({ engine: kind, engineProject }: ImageFlags): Promise<Images> {
  const engine = await (kind ? findEngine(kind) : findEngine().catch(ignoring('unavailable')));
  const paths = pathsFromEnv();
  return openImages({ paths, engine: engine && (await chooseProject(engine, paths, engineProject)) });
}

async function withProgress<T>(label: string, work: (onProgress: PullOptions['onProgress']) => Promise<T>): Promise<T> {
  const bar = new ProgressBar(process.stderr);
  return work((progress) => bar.update(label, progress)).finally(() => bar.clear());
}
