// The constants and messages of Kubernetes' remotecommand and portforward protocols, for both servers and clients.
import { errorMessage, LxpodError } from '../../base/errors.ts';
import type { TerminalSize } from '../../base/session.ts';

/** Which streams a client asks for. A terminal has no separate `stderr`. */
export interface StreamOptions {
  readonly stdin: boolean;
  readonly stdout: boolean;
  readonly stderr: boolean;
  readonly tty: boolean;
}

export const CHANNEL = { stdin: 0, stdout: 1, stderr: 2, error: 3, resize: 4 } as const;
export type StreamName = keyof typeof CHANNEL;

export const REMOTE_COMMAND_PROTOCOLS = ['v5.', 'v4.', 'v3.', 'v2.', ''].map((version) => `${version}channel.k8s.io`);
export const BASE64_PROTOCOLS = ['v4.base64.channel.k8s.io', 'base64.channel.k8s.io'];
export const PORT_FORWARD_PROTOCOL = 'portforward.k8s.io';
export const TUNNEL_PROTOCOL = `SPDY/3.1+${PORT_FORWARD_PROTOCOL}`;

/** Version 3 added resizing, version 4 exit codes, and version 5 closing stdin over WebSocket. */
export function protocolVersion(protocol: string): number {
  return Number(/^v(\d)\./.exec(protocol)?.[1] ?? 1);
}

export type ExecResult = { readonly code: number } | { readonly error: unknown };

interface Status {
  readonly status?: string;
  readonly message?: string;
  readonly details?: { readonly causes?: readonly { readonly reason?: string; readonly message?: string }[] };
}

/** Encodes the content of the error stream: a Status, or before version 4 just the text of a failure. */
export function encodeResult(result: ExecResult, version: number): string {
  if ('code' in result && result.code === 0) {
    return version < 4 ? '' : JSON.stringify({ metadata: {}, status: 'Success' });
  }
  const failure =
    'code' in result
      ? {
          message: `command terminated with non-zero exit code: ${result.code}`,
          reason: 'NonZeroExitCode',
          details: { causes: [{ reason: 'ExitCode', message: String(result.code) }] },
        }
      : { message: errorMessage(result.error), reason: 'InternalError', code: 500 };
  return version < 4 ? failure.message : JSON.stringify({ metadata: {}, status: 'Failure', ...failure });
}

/** Returns the exit code in a Status. Throws if the Status reports any other failure. */
export function decodeResult(text: string): number {
  if (text === '') throw new LxpodError('unavailable', 'the connection closed before the command had ended');
  const { status, message, details } = JSON.parse(text) as Status;
  if (status === 'Success') return 0;
  const code = details?.causes?.find((cause) => cause.reason === 'ExitCode')?.message;
  if (code === undefined) throw new LxpodError('failed', message ?? text);
  return Number(code);
}

export function encodeSize({ columns, rows }: TerminalSize): string {
  return `${JSON.stringify({ Width: columns, Height: rows })}\n`;
}

const MAX_SIZE_CHARACTERS = 1024;

/** Reads the resize stream, which is a sequence of flat JSON objects. Throws on anything else. */
export async function* decodeSizes(stream: AsyncIterable<Buffer>): AsyncGenerator<TerminalSize> {
  let rest = '';
  for await (const chunk of stream) {
    const objects = (rest + chunk.toString()).split('}');
    rest = objects.pop() ?? '';
    if (rest.length > MAX_SIZE_CHARACTERS) throw new LxpodError('invalid', 'a terminal size is too long');
    // Clients rely on Go's case-insensitive JSON keys. If several sizes arrive together, only the last matters.
    const last = objects.at(-1)?.toLowerCase();
    if (last === undefined) continue;
    const { width = 0, height = 0 } = JSON.parse(`${last}}`) as Record<string, unknown>;
    if (!isUint16(width) || !isUint16(height)) throw new LxpodError('invalid', `not a terminal size: ${last}}`);
    yield { columns: width, rows: height };
  }
}

export function isPort(value: number): boolean {
  return isUint16(value) && value > 0;
}

function isUint16(value: unknown): value is number {
  return typeof value === 'number' && Number.isInteger(value) && value >= 0 && value <= 0xffff;
}
