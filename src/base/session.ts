// An exec or attach session. The runtime creates sessions, and the streaming protocols carry them to clients.
import type { Readable, Writable } from 'node:stream';

export interface TerminalSize {
  readonly columns: number;
  readonly rows: number;
}

export interface SessionOptions {
  readonly stdin?: boolean;
}

export interface ExecOptions extends SessionOptions {
  readonly command: readonly string[];
  readonly tty?: boolean;
}

/** The streams of an exec or an attach. Read both outputs: if either is left unread, the process blocks on it. */
export interface Session {
  /** Present only if it was requested and the process has a standard input. */
  readonly stdin?: Writable;
  readonly stdout: Readable;
  /** Always empty if the process has a terminal. */
  readonly stderr: Readable;
  /** Resolves to the command's exit code, or to 0 for an attach. Some output may still be unread at that point. */
  readonly exit: Promise<number>;
  resize(size: TerminalSize): void;
  /** Detaches. For an exec that is still running, it kills the command and all its children. */
  close(): Promise<void>;
}
