// The way from the API to running Pods. The node's agent implements it, and the API calls it for the subresources.
import type { Duplex, Readable } from 'node:stream';
import type { ExecOptions, Session, SessionOptions } from '../base/session.ts';
import type { Pod } from '../kube/types/core.ts';

export interface LogOptions {
  /** Goes on until the container exits or `signal` aborts. */
  readonly follow?: boolean;
  /** The log of the run before the current one. */
  readonly previous?: boolean;
  /** Leaves out lines from before this time, in milliseconds since the epoch. */
  readonly since?: number;
  /** Puts each line's time, in RFC 3339 with nanoseconds, and a space before it. */
  readonly timestamps?: boolean;
  /** Without it, both. */
  readonly stream?: 'stdout' | 'stderr';
  readonly tailLines?: number;
  readonly limitBytes?: number;
  /** Aborts when the client has gone. */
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
  /** Only running containers, and only the Pods that have one. */
  readonly pods: readonly {
    readonly uid: string;
    readonly containers: readonly (ResourceUsage & { readonly name: string })[];
  }[];
}

/**
 * The API has checked that `pod` is placed on a node and has a container of that name. A method throws `wrong-state`
 * or `not-found` with kubelet's words, such as `container "web" in pod "shop" is waiting to start: ErrImagePull`, and
 * the client gets them as a bad request.
 */
export interface PodAccess {
  /** The text as `kubectl logs` prints it. */
  logs(pod: Pod, container: string, options: LogOptions): Promise<Readable>;
  exec(pod: Pod, container: string, options: ExecOptions): Promise<Session>;
  attach(pod: Pod, container: string, options: SessionOptions): Promise<Session>;
  dial(pod: Pod, port: number): Promise<Duplex>;
  /** Called only when someone asks, so it may take a second to measure. */
  usage(): Promise<UsageSample>;
}
