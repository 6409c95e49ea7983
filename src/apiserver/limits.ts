const MiB = 1024 * 1024;

/** The API server's limits. docs/reference/api.md and docs/guides/access.md list them for users. */
export const LIMITS = {
  bodyBytes: 3 * MiB,
  /** How long a client may take to send a body. */
  bodyTimeoutMs: 60_000,
  /** How long a proxied server may take to accept an upgrade, and an extension server to answer outside a stream. */
  backendTimeoutMs: 60_000,
  objectBytes: 3 * MiB,
  /** A webhook's response may be this large, plus twice the size of the review that it answers. */
  webhookResponseBytes: 4 * MiB,
  /** The size of all objects together, which the daemon also keeps in memory. */
  storeBytes: 256 * MiB,
  /** Concurrent requests. Privileged users have this many, and all other users together as many again. */
  requests: 400,
  /** Concurrent watches, logs, execs, attaches and port-forwards, counted in the same two pools. */
  streams: 1000,
  /** One unprivileged user's share of those two limits, and the number of requests that it may start in a second. */
  account: { requests: 100, streams: 400, perSecond: 300 },
  /** The recent changes that are kept for watches and paged lists. */
  history: { changes: 2048, bytes: 8 * MiB },
  bookmarkIntervalMs: 60_000,
  /** How long an Event is kept after its last change. */
  eventTtlMs: 3_600_000,
  events: 10_000,
};
