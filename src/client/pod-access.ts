// How the API server reaches running Pods, for their subresources and for metrics. The kubelet implements this.
import type { IncomingMessage } from 'node:http';
import type { Duplex, Readable } from 'node:stream';
import type { ExecOptions, Session, SessionOptions } from '../base/session.ts';
import type { Pod } from '../kube/types/core.ts';

export interface LogOptions {
  /** Keeps streaming until the container exits or `signal` aborts. */
  readonly follow?: boolean;
  /** Returns the log of the container's previous run. */
  readonly previous?: boolean;
  /** Leaves out lines from before this time, in milliseconds since the epoch. */
  readonly since?: number;
  /** Prefixes each line with its time, in RFC 3339 with nanoseconds, and a space. */
  readonly timestamps?: boolean;
  /** The default is both streams. */
  readonly stream?: 'stdout' | 'stderr';
  readonly tailLines?: number;
  readonly limitBytes?: number;
  /** Aborts when the client disconnects. */
  readonly signal: AbortSignal;
}

export interface ResourceUsage {
  /** The average over the sample's window. */
  readonly cpuCores: number;
  /** The working set. */
  readonly memoryBytes: number;
}

export interface UsageSample {
  /** When the window ended, in milliseconds since the epoch. */
  readonly time: number;
  readonly windowMs: number;
  readonly node: ResourceUsage & { readonly name: string };
  /** Lists only running containers, and only the Pods that have one. */
  readonly pods: readonly {
    readonly uid: string;
    readonly containers: readonly (ResourceUsage & { readonly name: string })[];
  }[];
}

/**
 * Decides on a request to the kubelet's server, which any one of these subresources of the Node allows. Returns undefined
 * if the request has no valid credential.
 */
export type KubeletAuthorizer = (
  request: IncomingMessage,
  attributes: { readonly verb: string; readonly subresources: readonly string[] },
) => Promise<{ readonly user: string; readonly allowed: boolean } | undefined>;

/**
 * The API server has already checked that `pod` is bound to a node and has a container of that name.
 *
 * A method throws `wrong-state` or `not-found` with kubelet's message, such as `container "web" in pod "shop" is
 * waiting to start: ErrImagePull`. The client receives it as a BadRequest.
 */
export interface PodAccess {
  readonly nodeName: string;
  /** Returns the log as `kubectl logs` prints it. */
  logs(pod: Pod, container: string, options: LogOptions): Promise<Readable>;
  exec(pod: Pod, container: string, options: ExecOptions): Promise<Session>;
  attach(pod: Pod, container: string, options: SessionOptions): Promise<Session>;
  dial(pod: Pod, port: number): Promise<Duplex>;
  /** Serves the kubelet's HTTP API on a connection. The API server's own connections need no `authorize`. */
  accept(this: void, connection: Duplex, authorize?: KubeletAuthorizer): void;
  /** Measures CPU and memory use. It is only called on request, so it may take a second. */
  usage(): Promise<UsageSample>;
}
