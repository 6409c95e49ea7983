// Writes an OCI archive with this machine's busybox, so that the demo needs no registry.
//   npx tsx scripts/demo-image.ts BUSYBOX NAME FILE
import { execFileSync } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { archive, image, layer, programs } from '../test/support/oci.ts';
import { symlink } from '../test/support/tar.ts';

const [busybox, name, file] = process.argv.slice(2);
const applets = execFileSync(busybox, ['--list'], { encoding: 'utf8' }).trim().split('\n');
const links = applets.filter((applet) => applet !== 'busybox').map((applet) => symlink(`bin/${applet}`, 'busybox'));
const files = layer([...programs({ 'bin/busybox': busybox }), ...links]);
writeFileSync(file, archive({ [name]: image([files], { Cmd: ['sh'] }) }));
