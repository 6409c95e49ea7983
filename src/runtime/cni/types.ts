import type { ProgramRunner } from '../../base/host/program.ts';
import type { PortMapping } from '../config.ts';

/** A CNI network configuration list. */
export interface NetworkConfig {
  readonly cniVersion: string;
  readonly name: string;
  readonly plugins: readonly Readonly<Record<string, unknown>>[];
}

/** One Pod's place in a network. It is plain data: the runtime records it, and detaches with it after any crash. */
export interface Attachment {
  readonly network: NetworkConfig;
  readonly sandboxId: string;
  readonly pod: { readonly name: string; readonly namespace: string; readonly uid: string };
  readonly annotations: Readonly<Record<string, string>>;
  readonly ports: readonly PortMapping[];
}

export interface AttachResult {
  /** The Pod's addresses, the primary one first. */
  readonly ips: readonly string[];
  /** What the plugins answered, which they want back when the Pod leaves. */
  readonly result: unknown;
}

export interface Network {
  /** The network that a new Pod would join. Throws `unavailable`, with the reason, while there is none. */
  currentConfig(): Promise<NetworkConfig>;
  /** Gives the namespace at the path `netns` its `eth0`. After a failure the caller detaches. */
  attach(attachment: Attachment, netns: string, run?: ProgramRunner): Promise<AttachResult>;
  /** Safe to repeat, after a half-done attach, and when the namespace is gone. */
  detach(attachment: Attachment, state: { netns?: string; result?: unknown }, run?: ProgramRunner): Promise<void>;
}
