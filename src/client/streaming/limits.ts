/** What one streaming connection may ask of its peer. docs/guides/kubelet.md lists them. */
export const LIMITS = {
  /** From the upgrade until the client has opened every stream of an exec, or both of a forwarded connection. */
  streamCreationTimeoutMs: 30_000,
  idleTimeoutMs: 4 * 60 * 60_000,
  /** How long a finished connection waits for the client to hang up. */
  lingerMs: 30_000,
  /** A socket that isn't read can't show that its peer has gone, so it is written to this often. */
  probeIntervalMs: 2000,
  /** A SPDY control frame, and its headers once they are inflated. */
  controlFrameBytes: 64 * 1024,
  /** A forwarded connection takes two. */
  streams: 2048,
  webSocketMessageBytes: 16 * 1024 * 1024,
} as const;
