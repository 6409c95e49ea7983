import { type Command, Option } from 'commander';
import { engineOption } from '../engine-option.ts';
import type { ImageFlags } from '../image.ts';

const NAMES = `
A name is a system image when it starts with local/ or with one of the engine's
remotes, such as images/ or ubuntu/, and has no tag but latest. Any other is an
OCI image. A registry in front (docker.io/ubuntu/nginx) forces an OCI image, and
system.lxpod/ forces a system image.

Examples:
  lxpod image pull nginx:1.27 images/debian/12
  lxpod image import app.tar --name example.com/app:1
  lxpod image list
  lxpod image remove nginx:1.27`;

const work = (): Promise<typeof import('../image.ts')> => import('../image.ts');

export function addImageCommand(program: Command): void {
  const image = program
    .command('image')
    .description('pull, list, import and remove images')
    .addHelpText('after', NAMES);
  const add = (name: string, description: string, example: string): Command =>
    image
      .command(name)
      .description(description)
      .addOption(engineOption())
      .addHelpText('after', `\nExample:\n  ${example}`);

  add('pull', 'fetch images, and print their IDs', 'lxpod image pull nginx:1.27 images/debian/12')
    .argument('<name...>', 'an OCI image, or REMOTE/ALIAS for a system image')
    .action(async (names: string[], flags: ImageFlags) => (await work()).pullImages(names, flags));

  add('list', 'show the images on this machine', 'lxpod image list -o json')
    .alias('ls')
    .addOption(new Option('-o, --output <format>', 'in place of the table').choices(['json', 'name']))
    .action(async (flags: ImageFlags) => (await work()).listImages(flags));

  add('import', 'take in an OCI or Docker archive', 'docker save app:1 -o app.tar && lxpod image import app.tar')
    .argument('<file>', 'from `docker save`, `podman save` or `skopeo copy`')
    .option('--name <name>', 'the name for its image, in place of those in the archive')
    .action(async (file: string, flags: ImageFlags) => (await work()).importImages(file, flags));

  add('remove', 'take names off images, and delete those that have no other', 'lxpod image remove nginx:1.27')
    .alias('rm')
    .argument('<name...>', 'a name, or an ID of 12 digits or more. Running containers keep their files.')
    .action(async (names: string[], flags: ImageFlags) => (await work()).removeImages(names, flags));
}
