import { createHash } from 'node:crypto';
import { LxpodError } from '../../../base/errors.ts';
import type { Process } from '../catalog.ts';
import { isDigest } from '../reference.ts';

export interface Descriptor {
  readonly digest: string;
  readonly size: number;
}

export interface Manifest {
  readonly config: Descriptor;
  readonly layers: readonly Descriptor[];
}

type Fields = Readonly<Record<string, unknown>>;

/** What fits the options of one mount call, and Docker's limit too. */
export const MAX_LAYERS = 127;

const ARCHITECTURES: Readonly<Record<string, string>> = { x64: 'amd64', ia32: '386', ppc64: 'ppc64le' };
/** The variants that every processor of an architecture runs, the best first. */
const VARIANTS: Readonly<Record<string, readonly string[]>> = {
  amd64: ['', 'v1'],
  arm64: ['', 'v8'],
  arm: ['v7', 'v6', '', 'v5'],
};

export function digestOf(content: string | Uint8Array): string {
  return `sha256:${createHash('sha256').update(content).digest('hex')}`;
}

export function parseDocument(text: string, what: string): Fields {
  try {
    return fields(JSON.parse(text));
  } catch (cause) {
    throw new LxpodError('invalid', `its ${what} is not JSON`, { cause });
  }
}

/** The digest of this machine's manifest in an index, or nothing if the document is a manifest itself. */
export function choosePlatform(document: Fields, nodeArch: string = process.arch): string | undefined {
  if (!Array.isArray(document.manifests)) return undefined;
  const architecture = ARCHITECTURES[nodeArch] ?? nodeArch;
  const offers = items(document.manifests).map(({ digest, platform }) => {
    const { os = 'linux', architecture: offered = architecture, variant = '' } = fields(platform);
    return { digest, variant, platform: `${text(os)}/${text(offered)}` };
  });
  const fitting = offers.filter(({ platform }) => platform === `linux/${architecture}`);
  const preferred = (VARIANTS[architecture] ?? []).flatMap((best) => fitting.filter(({ variant }) => variant === best));
  const digest = (preferred[0] ?? fitting[0])?.digest;
  if (isDigest(digest)) return digest;
  const others = new Set(offers.map(({ platform }) => platform).filter((each) => each !== 'unknown/unknown'));
  throw new LxpodError('unsupported', `it is not built for linux/${architecture}, only for ${[...others].join(', ')}`);
}

export function toManifest(document: Fields): Manifest {
  if (document.schemaVersion === 1) {
    throw new LxpodError('unsupported', "it has Docker's retired schema 1", {
      hint: 'Push it again with a current tool.',
    });
  }
  const type = text(fields(document.config).mediaType);
  if (!/image\.(config\.)?v1\+json$|^application\/octet-stream$/.test(type)) {
    throw new LxpodError('unsupported', `it is not a container image: its configuration is ${type || 'missing'}`);
  }
  const layers = items(document.layers).map(toDescriptor);
  if (layers.length > MAX_LAYERS) {
    throw new LxpodError('unsupported', `it has ${layers.length} layers, and the most is ${MAX_LAYERS}`);
  }
  return { config: toDescriptor(fields(document.config)), layers };
}

export function toConfig(document: Fields): { diffIds: string[]; process: Process } {
  const os = text(document.os);
  if (os && os !== 'linux') throw new LxpodError('unsupported', `it is built for ${os}, not for Linux`);
  const config = fields(document.config);
  return {
    diffIds: texts(fields(document.rootfs).diff_ids, 'diff_ids'),
    process: {
      entrypoint: texts(config.Entrypoint, 'Entrypoint'),
      cmd: texts(config.Cmd, 'Cmd'),
      env: texts(config.Env, 'Env'),
      workingDir: text(config.WorkingDir) || undefined,
      user: text(config.User) || undefined,
      stopSignal: text(config.StopSignal) || undefined,
    },
  };
}

function toDescriptor({ digest, size }: Fields): Descriptor {
  if (isDigest(digest) && typeof size === 'number' && Number.isSafeInteger(size) && size >= 0) return { digest, size };
  throw new LxpodError('invalid', 'its manifest names a blob without a SHA-256 digest and a size');
}

export function fields(value: unknown): Fields {
  return typeof value === 'object' && value !== null ? (value as Fields) : {};
}

export function items(value: unknown): Fields[] {
  return Array.isArray(value) ? value.map(fields) : [];
}

export function text(value: unknown): string {
  return typeof value === 'string' ? value : '';
}

export function texts(value: unknown, what: string): string[] {
  if (value == null) return [];
  if (typeof value === 'string') return [value];
  if (Array.isArray(value) && value.every((each) => typeof each === 'string')) return value;
  throw new LxpodError('invalid', `its ${what} is not a list of strings`);
}
