import { escapeControlCharacters } from '../../base/text.ts';
import { StatusError } from '../../client/status-error.ts';
import { formatError } from './program.ts';

/** A line of results. */
export function printLine(line: string): void {
  process.stdout.write(escapeControlCharacters(`${line}\n`));
}

/** A line that is no part of the results. */
export function printNotice(line: string): void {
  process.stderr.write(escapeControlCharacters(`${line}\n`));
}

const warned = new Set<string>();

/** Each warning is printed once. */
export function printWarning(message: string): void {
  if (!warned.has(message)) printNotice(`Warning: ${message}`);
  warned.add(message);
}

/** Prints a failure and makes the command exit with 1, but lets it go on with its other objects. */
export function reportError(error: unknown): void {
  const reason = error instanceof StatusError && error.status.reason;
  process.stderr.write(formatError(reason ? `Error from server (${reason})` : 'lxpod', error));
  process.exitCode = 1;
}

/** For `.catch()`: reports that the server refused one object. Any other failure would strike them all, and is thrown. */
export function reportStatusError(error: unknown): undefined {
  if (!(error instanceof StatusError)) throw error;
  reportError(error);
}
