/** Where a cluster is, and how to know it. */
export interface ServerConfig {
  /** A URL, or a host and port. */
  readonly server?: string;
  /** In PEM. Without it, the authorities that Node.js trusts. */
  readonly ca?: string;
  readonly insecure?: boolean;
  /** The name to look for in the server's certificate, if not its host's. */
  readonly serverName?: string;
  /** The URL of an HTTP proxy. */
  readonly proxy?: string;
}

/** A program that prints an ExecCredential. */
export interface ExecConfig {
  readonly apiVersion: string;
  readonly command: string;
  readonly args?: readonly string[];
  readonly env?: Readonly<Record<string, string>>;
  readonly provideClusterInfo?: boolean;
  readonly installHint?: string;
}

/** Who asks. */
export interface AuthInfo {
  /** Both in PEM. */
  readonly cert?: string;
  readonly key?: string;
  readonly token?: string;
  /** Read again from time to time, as such tokens are rotated. It wins over `token`. */
  readonly tokenFile?: string;
  readonly username?: string;
  readonly password?: string;
  readonly exec?: ExecConfig;
  /** Headers that ask to act as another user. */
  readonly impersonation?: Readonly<Record<string, string | string[]>>;
}

export type RestConfig = ServerConfig & AuthInfo;
