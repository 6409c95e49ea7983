// The checks of the programs that lxpod calls. Each is given the work that lxpod has for it, because a program of the
// right name may be BusyBox's, or be built without a feature, or lack its part of the kernel.
import { createHash } from 'node:crypto';
import { mkdir, mkdtemp, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { findProgram, type ProgramResult, tryProgram } from '../../../base/host/program.ts';
import { step } from '../../../runtime/shim/steps.ts';
import { afterSteps } from '../../../runtime/shim/wrap.ts';
import type { Distribution } from './distribution.ts';
import { type DoctorResult, fail, ok, skip, warn } from './result.ts';

interface Program {
  readonly name: string;
  /** The default is `name`. */
  readonly package?: string;
  readonly purpose: string;
  readonly optional?: boolean;
  /** A script that must succeed and print `WORD`. It starts beside the file `sample`, which holds that word. */
  readonly probe: string;
  /** The probe changes the kernel, so it needs root, and runs in a new namespace of this kind. */
  readonly namespace?: 'net' | 'mnt';
}

const WORD = 'lxpod-probe';
const PROBE_TIMEOUT_MS = 30_000;

const NFT_FEATURES = `
table ip probe {
  map ports { type inet_proto . inet_service : verdict; }
  set ranges { type ipv4_addr . inet_service; flags interval; }
  chain ${WORD} {
    type nat hook prerouting priority -100
    fib daddr type local meta l4proto . th dport vmap @ports
    numgen random mod 2 0 dnat to 192.0.2.1
  }
  chain out { type nat hook postrouting priority 100; ct status dnat masquerade; }
}
table bridge probe { chain in { type filter hook prerouting priority 0; }; }`;

export const PROGRAMS: readonly Program[] = [
  {
    name: 'skopeo',
    purpose: 'pulls OCI images',
    // The host's policy may reject this source. Then it has at least been read.
    probe: `skopeo copy --quiet --remove-signatures --retry-times=2 dir:image dir:copy 2>log || {
        read -r error <log; case $error in *rejected*) ;; *) echo "$error" >&2; exit 1 ;; esac; }
      skopeo inspect --raw dir:image`,
  },
  {
    name: 'tar',
    purpose: 'unpacks layers and packs backups',
    // A tar that was built without extended attributes or ACLs only warns.
    probe: `flags='--file=archive --numeric-owner --xattrs --xattrs-include=* --acls --warning=no-timestamp'
      tar --create --format=pax --sparse --sort=name $flags sample 2>log || :
      if read -r error <log; then echo "$error" >&2; exit 1; fi
      tar --extract --to-stdout $flags`,
  },
  {
    name: 'zstd',
    purpose: 'packs backups, and unpacks the layers of some images',
    probe: 'zstd --quiet --threads=0 <sample >packed; zstd --quiet --decompress <packed',
  },
  {
    name: 'cp',
    package: 'coreutils',
    purpose: "copies, flushes and deletes containers' files, with sync and rm",
    probe: `cp --archive --one-file-system sample copy; sync --file-system /proc; sync copy
      rm -rf --one-file-system sample; [ ! -e sample ]; read -r word <copy; echo "$word"`,
  },
  {
    name: 'find',
    package: 'findutils',
    purpose: "lists a layer's files, with xargs",
    probe: `find sample \\( -type f -o -type d \\) -print0 | xargs -0 -P 2 -n 8 /bin/sh -c 'read -r word <"$0"; echo "$word"'`,
  },
  {
    name: 'flock',
    package: 'util-linux',
    purpose: "takes lxpod's locks",
    probe: `exec 3<sample 4<sample; flock -n 3; flock -n -s 4 || echo ${WORD}`,
  },
  {
    name: 'mount',
    purpose: "mounts Pods' volumes",
    namespace: 'mnt',
    probe: `mount --make-rprivate /; mount -n -t tmpfs -o size=1m tmpfs image; [ ! -e image/version ]
      umount -l image; [ -e image/version ]; echo ${WORD}`,
  },
  {
    name: 'ip',
    package: 'iproute2',
    purpose: "sets up the Pods' bridge",
    namespace: 'net',
    probe: `ip link add name probe address 02:00:00:00:00:01 up type bridge; ip link set dev probe alias ${WORD}
      ip link show dev probe; ip link delete dev probe type bridge`,
  },
  {
    name: 'nft',
    package: 'nftables',
    purpose: 'gives Pods NAT, Services and NetworkPolicies',
    namespace: 'net',
    probe: `echo '${NFT_FEATURES}' | nft -f -; nft --terse list table ip probe`,
  },
  {
    name: 'iptables',
    purpose: "gives host ports to a kubelet's Pods",
    optional: true,
    namespace: 'net',
    probe: `iptables --wait -t nat -A OUTPUT -m comment --comment ${WORD} -j DNAT --to-destination 192.0.2.1
      iptables --wait -t nat -S`,
  },
  {
    name: 'conntrack',
    package: 'conntrack-tools',
    purpose: 'ends the connections of a Pod that is gone',
    optional: true,
    namespace: 'net',
    probe: `conntrack --create -p udp -s 192.0.2.1 -d 192.0.2.2 --sport 1 --dport 1 --timeout 60 2>&1
      conntrack --delete --orig-src 192.0.2.1 >log; [ -s log ]; echo ${WORD}`,
  },
  {
    name: 'busybox',
    purpose: "gets the DHCP leases of Pods' network cards",
    optional: true,
    probe: `busybox --list >applets; grep -qx udhcpc applets; echo ${WORD}`,
  },
  {
    name: 'rsync',
    purpose: "restores a claim's snapshot on ZFS or LVM",
    optional: true,
    probe: `rsync -aHAX --numeric-ids --checksum --inplace --sparse sample copy; read -r word <copy; echo "$word"`,
  },
];

export const APPARMOR_PARSER: Program = {
  name: 'apparmor_parser',
  package: 'apparmor',
  purpose: "loads containers' profile",
  probe: `echo 'abi <abi/3.0>, profile ${WORD} { unix, }' >profile
    apparmor_parser --skip-kernel-load --skip-cache profile; apparmor_parser --names profile`,
};

export async function checkProgram(program: Program, distribution: Distribution): Promise<DoctorResult> {
  const { name, purpose, namespace } = program;
  const report = program.optional ? warn : fail;
  const install = distribution.install(program.package ?? name);
  const path = findProgram(name);
  if (!path) return report(`${name} is not installed; it ${purpose}`, install);
  if (namespace && process.getuid?.() !== 0) return skip('needs root');
  const { status, stdout, stderr } = await runProbe(program);
  if (status === 0 && stdout.includes(WORD)) return ok(`${path} ${purpose}`);
  const [reason = 'it gave a wrong result'] = stderr.match(/\S.*/) ?? [];
  const fix = /policy\.json: no such file|no policy\.json/.test(reason) ? distribution.installImagePolicy() : install;
  return report(`${path} can't do what lxpod needs; it ${purpose}\n${reason}`, fix);
}

/** Runs a script that stops at its first error, in `directory`, and in a new namespace if one is named. */
export async function runScript(script: string, directory: string, namespace?: 'net' | 'mnt'): Promise<ProgramResult> {
  const args = ['-efc', `cd "$0"; ${script}`, directory];
  const command: [string, string[]] = namespace
    ? afterSteps([step.unshare(namespace)], ['/bin/sh', ...args])
    : ['/bin/sh', args];
  const signal = AbortSignal.timeout(PROBE_TIMEOUT_MS);
  return tryProgram(...command, { signal, env: { ...process.env, LC_ALL: 'C' } }).catch((error: unknown) => {
    if (!signal.aborted) throw error;
    return { status: null, stdout: '', stderr: `it did not finish in ${PROBE_TIMEOUT_MS / 1000} s` };
  });
}

async function runProbe({ probe, namespace }: Program): Promise<ProgramResult> {
  const directory = await mkdtemp(join(tmpdir(), 'lxpod-doctor-'));
  try {
    await writeFile(join(directory, 'sample'), `${WORD}\n`);
    await writeEmptyImage(join(directory, 'image'));
    return await runScript(probe, directory, namespace);
  } finally {
    await rm(directory, { recursive: true });
  }
}

/** Writes an image with no layers, in skopeo's `dir:` format. */
async function writeEmptyImage(directory: string): Promise<void> {
  const content = JSON.stringify({ os: 'linux', rootfs: { type: 'layers', diff_ids: [] } });
  const hash = createHash('sha256').update(content).digest('hex');
  const config = {
    mediaType: 'application/vnd.oci.image.config.v1+json',
    digest: `sha256:${hash}`,
    size: content.length,
  };
  const manifest = JSON.stringify({ schemaVersion: 2, config, layers: [], annotations: { [WORD]: '' } });
  const files = { [hash]: content, 'manifest.json': manifest, version: 'Directory Transport Version: 1.1\n' };
  await mkdir(directory);
  for (const [name, text] of Object.entries(files)) await writeFile(join(directory, name), text);
}
