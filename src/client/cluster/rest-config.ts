/** Where a cluster's API server is, and how to verify its certificate. */
export interface ServerConfig {
  /** A URL, or a host and port. */
  readonly server?: string;
  /** The certificate authority, in PEM. The default is the authorities that Node.js trusts. */
  readonly ca?: string;
  readonly insecure?: boolean;
  /** The name that the server's certificate must have, if that isn't the host in `server`. */
  readonly serverName?: string;
  /** The URL of an HTTP proxy. */
  readonly proxy?: string;
}

/** A credential plugin: a program that prints an ExecCredential. */
export interface ExecConfig {
  readonly apiVersion: string;
  readonly command: string;
  readonly args?: readonly string[];
  readonly env?: Readonly<Record<string, string>>;
  readonly provideClusterInfo?: boolean;
  readonly installHint?: string;
}

/** The client's credentials. */
export interface AuthInfo {
  /** The client certificate and its key, in PEM. */
  readonly cert?: string;
  readonly key?: string;
  readonly token?: string;
  /** Takes precedence over `token`. The file is read again periodically, because the kubelet rotates it. */
  readonly tokenFile?: string;
  readonly username?: string;
  readonly password?: string;
  readonly exec?: ExecConfig;
  /** The `Impersonate-*` headers. */
  readonly impersonation?: Readonly<Record<string, string | string[]>>;
}

/** Everything needed to connect to a cluster: client-go's rest.Config. */
export type RestConfig = ServerConfig & AuthInfo;
