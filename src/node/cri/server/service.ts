// The types and limits that the CRI server and its handlers share.
import type { DescMethod, MessageInitShape, MessageShape } from '@bufbuild/protobuf';
import type { Images } from '../../../runtime/images.ts';
import type { Runtime } from '../../../runtime/runtime.ts';
import type { ImageService, RuntimeService } from '../api/api.gen.ts';
import type { StreamServer } from './stream-server.ts';

/** What the handlers depend on. Until the runtime is open, `runtime` throws `unavailable` with the reason. */
export interface Backend {
  readonly name: string;
  readonly cgroupDriver: Runtime['cgroupDriver'];
  readonly runtime: () => Runtime;
  readonly images: () => Images;
  readonly streams: StreamServer;
  /** Called with the Pod CIDR that the cluster has assigned to this node. */
  readonly onPodCidr?: (cidr: string) => void;
}

interface CallContext<Reply> {
  /** Aborts when the client cancels the RPC or the daemon stops. */
  readonly signal: AbortSignal;
  /** Sends one message of a streaming response. */
  readonly send: (reply: Reply) => void;
}

type Methods = typeof RuntimeService.method & typeof ImageService.method;
type Reply<M extends DescMethod> = MessageInitShape<M['output']>;

export type Handler<M extends DescMethod> = (
  request: MessageShape<M['input']>,
  call: CallContext<Reply<M>>,
) => Reply<M> | void | Promise<Reply<M> | void>;

/** One handler for each CRI RPC except CheckpointContainer. The compiler checks that none is missing. */
export type Handlers = { readonly [Name in Exclude<keyof Methods, 'checkpointContainer'>]: Handler<Methods[Name]> };
export type ImageRpc = keyof typeof ImageService.method;
export type StatsRpc = Extract<keyof Handlers, `${string}${'Stats' | 'Metrics' | 'MetricDescriptors'}`>;
export type StreamingRpc = 'execSync' | 'exec' | 'attach' | 'portForward';

// docs/guides/kubelet.md lists these limits.

/** The largest message that kubelet and crictl send or accept. */
export const MAX_MESSAGE_BYTES = 16 * 1024 * 1024;
/** ExecSync keeps this much of stdout, and as much of stderr. */
export const MAX_OUTPUT_BYTES = 16_000_000;
/** How many events a subscriber may leave unread before its stream is ended. */
export const MAX_UNSENT_REPLIES = 1000;
