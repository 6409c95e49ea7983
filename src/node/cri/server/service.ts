import type { DescMethod, MessageInitShape, MessageShape } from '@bufbuild/protobuf';

import type { Images } from '../../../runtime/images.ts';
import type { Runtime } from '../../../runtime/runtime.ts';
import type { ImageService, RuntimeService } from '../api/api.gen.ts';
import type { StreamServer } from './stream-server.ts';

/** What the calls stand on. `runtime` throws `unavailable`, with the reason, until there is one. */
export interface Backend {
  readonly name: string;
  readonly cgroupDriver: Runtime['cgroupDriver'];
  readonly runtime: () => Runtime;
  readonly images: () => Images;
  readonly streams: StreamServer;
  /** Hears of the address range that the cluster has given this node. */
  readonly onPodCidr?: (cidr: string) => void;
}

export interface CallContext<Reply> {
  /** Aborts when the client gives up, or the daemon stops. */
  readonly signal: AbortSignal;
  /** For a call that answers with a stream. */
  readonly send: (reply: Reply) => void;
}

type Methods = typeof RuntimeService.method & typeof ImageService.method;
type Reply<M extends DescMethod> = MessageInitShape<M['output']>;

export type Handler<M extends DescMethod> = (
  request: MessageShape<M['input']>,
  call: CallContext<Reply<M>>,
) => Reply<M> | void | Promise<Reply<M> | void>;

/** A handler for each of CRI's calls but checkpointing. The compiler sees to it that none is missing. */
export type Handlers = { readonly [Name in Exclude<keyof Methods, 'checkpointContainer'>]: Handler<Methods[Name]> };
export type HandlersFor<Name extends keyof Handlers> = Pick<Handlers, Name>;

// docs/guides/kubelet.md lists these.

/** What kubelet and crictl send and take. */
export const MAX_MESSAGE_BYTES = 16 * 1024 * 1024;
/** ExecSync keeps this much of each output. */
export const MAX_OUTPUT_BYTES = 16_000_000;
/** Events that a subscriber may leave unread. */
export const MAX_UNSENT_REPLIES = 1000;
/** Streaming URLs that nobody has used yet. */
export const MAX_TOKENS = 1000;
export const TOKEN_TTL_MS = 60_000;
