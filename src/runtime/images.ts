interface ImageBase {
  /** `sha256:` and the digest of an OCI image's configuration, or of a system image's fingerprint. */
  readonly id: string;
  readonly tags: readonly string[];
  /** Names of the form `repository@digest`. */
  readonly digests: readonly string[];
  readonly bytes: number;
}

/** An image from a registry or an archive, unpacked in lxpod's store. */
export interface OciImage extends ImageBase {
  readonly kind: 'oci';
  /** Folders in overlayfs's format, the lowest first. */
  readonly layers: readonly string[];
  readonly entrypoint: readonly string[];
  readonly cmd: readonly string[];
  /** Entries of the form `NAME=value`. */
  readonly env: readonly string[];
  readonly workingDir?: string;
  /** `user` or `user:group`, each a name or a number. */
  readonly user?: string;
  readonly stopSignal?: string;
}

/** An image in the engine's own store, which boots an init. */
export interface SystemImage extends ImageBase {
  readonly kind: 'system';
  readonly fingerprint: string;
}

export type Image = OciImage | SystemImage;

export interface Credentials {
  readonly username?: string;
  readonly password?: string;
  readonly identityToken?: string;
  readonly registryToken?: string;
}

export interface PullProgress {
  readonly stage: 'download' | 'unpack';
  readonly doneBytes: number;
  readonly totalBytes: number;
  /** From 0 to 1, where the sizes are 0 because an engine downloads, and tells only how far it is. */
  readonly fraction?: number;
}

export interface PullOptions {
  /** Without them, the user's usual credential files apply. */
  readonly credentials?: Credentials;
  readonly signal?: AbortSignal;
  readonly onProgress?: (progress: PullProgress) => void;
}

export interface DiskUsage {
  /** A folder on the file system that is measured. */
  readonly directory: string;
  readonly bytes: number;
  readonly inodes: number;
}

/** The machine's images. Any number of processes may use them at once. */
export interface Images {
  pull(name: string, options?: PullOptions): Promise<Image>;
  /** Looks on this machine alone, by name, digest or ID. */
  find(nameOrId: string): Promise<Image | undefined>;
  /** Whether the name may stand for a system image. It pulls nothing. */
  mayBeSystem(nameOrId: string): Promise<boolean>;
  list(): Promise<Image[]>;
  /** Succeeds if there is no such image. Layers stay for as long as a lease holds them. */
  remove(nameOrId: string): Promise<void>;
  /** Like `find`, and keeps the image's layers on disk until `release(holder)`. Throws `not-found`. */
  lease(leaseId: string, nameOrId: string): Promise<Image>;
  /** Succeeds if the holder has no lease. */
  release(leaseId: string): Promise<void>;
  /** Everyone who has a lease. */
  listLeases(): Promise<string[]>;
  /** Whether any process's lease holds the image's top layer. An instance needs no lease on a system image. */
  isLeased(image: Image): Promise<boolean>;
  usage(): Promise<DiskUsage>;
}

export interface ImportOptions extends Omit<PullOptions, 'credentials'> {
  /** Replaces the names in an archive of one image. */
  readonly name?: string;
}

/** What `lxpod image` needs beyond what the runtime does. */
export interface ImageLibrary extends Images {
  /** Takes in every image of an OCI or Docker archive. */
  import(file: string, options?: ImportOptions): Promise<Image[]>;
  /** Takes one name off an image, and removes the image if that was its last tag. Throws `not-found`. */
  untag(nameOrId: string): Promise<void>;
  /** The engine's images that the user gave an alias. Pods can use them, but they aren't lxpod's to remove. */
  listAliased(): Promise<Image[]>;
}
