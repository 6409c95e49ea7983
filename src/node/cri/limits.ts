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
