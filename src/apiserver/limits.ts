import type { HistoryLimits } from './storage/history.ts';

/** docs/reference/api.md lists them. */
export interface Limits {
  readonly bodyBytes: number;
  /** How long a client may take to send a body. */
  readonly bodyMs: number;
  readonly objectBytes: number;
  /** All objects together, which the daemon also keeps in memory. */
  readonly storeBytes: number;
  /** Requests that are being answered at one time: for root, and as many again for all accounts together. */
  readonly requests: number;
  /** Watches, logs, execs, attaches and port-forwards at one time, likewise. */
  readonly streams: number;
  /** What one account may take of those, and how many requests it may begin in a second. */
  readonly account: { readonly requests: number; readonly streams: number; readonly perSecond: number };
  readonly history: HistoryLimits;
  readonly bookmarkMs: number;
  /** How long after its last change an Event is kept. */
  readonly eventMs: number;
  readonly events: number;
}

const MiB = 1024 * 1024;

export const DEFAULT_LIMITS: Limits = {
  bodyBytes: 3 * MiB,
  bodyMs: 60_000,
  objectBytes: 3 * MiB,
  storeBytes: 256 * MiB,
  requests: 400,
  streams: 1000,
  account: { requests: 100, streams: 400, perSecond: 300 },
  history: { changes: 2048, bytes: 8 * MiB },
  bookmarkMs: 60_000,
  eventMs: 3_600_000,
  events: 10_000,
};
