import type { ProgramRunner } from '../../base/host/program.ts';
import type { PortMapping } from '../config.ts';

/** A CNI network configuration list. */
export interface NetworkConfig {
  readonly cniVersion: string;
  readonly name: string;
  readonly plugins: readonly Readonly<Record<string, unknown>>[];
}

/** A Pod's attachment to a network. It is stored in the sandbox's record, so the Pod can be detached after a crash. */
export interface Attachment {
  readonly network: NetworkConfig;
  readonly sandboxId: string;
  /** The interface's name in the Pod. The default is `eth0`. */
  readonly ifName?: string;
  readonly pod: { readonly name: string; readonly namespace: string; readonly uid: string };
  readonly annotations: Readonly<Record<string, string>>;
  readonly ports: readonly PortMapping[];
}

export interface AttachResult {
  /** The Pod's addresses, the primary one first. */
  readonly ips: readonly string[];
  /** The plugins' result, which they get back as `prevResult` on DEL. */
  readonly result: unknown;
}

/** The network that Pods join. It is lxpod's own bridge, or a cluster's network. */
export interface Network {
  /** The ranges of the Services' addresses. lxpod knows them only for its own bridge. */
  readonly serviceRanges?: readonly string[];
  /** Returns the configuration that a new Pod would get. Throws `unavailable`, with the reason, while there is none. */
  currentConfig(): Promise<NetworkConfig>;
  /** Gives the network namespace at the path `netns` its interface. If this fails, the caller must detach. */
  attach(attachment: Attachment, netns: string, run?: ProgramRunner): Promise<AttachResult>;
  /** Safe to repeat, to call after a failed attach, and to call when the namespace is gone. */
  detach(attachment: Attachment, state: { netns?: string; result?: unknown }, run?: ProgramRunner): Promise<void>;
  /** The commands of CNI 1.1, for a network whose plugins lxpod didn't choose. */
  readonly addOn?: {
    /** Throws, with the reason, unless there is a configuration and every plugin is ready. */
    checkStatus(run?: ProgramRunner): Promise<void>;
    /** Has the plugins release all but these attachments, if a GC is due. */
    collectGarbage(listAttachments: () => readonly Attachment[], run?: ProgramRunner): Promise<void>;
  };
}
