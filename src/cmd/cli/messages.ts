// Messages for the terminal. Control characters are escaped, because names and errors may hold users' text.
import { escapeControlCharacters } from '../../base/text.ts';
import { StatusError } from '../../client/status-error.ts';
import { formatError } from './program.ts';

/** Prints a line of results, on stdout. */
export function printLine(line: string): void {
  process.stdout.write(escapeControlCharacters(`${line}\n`));
}

/** Prints a line that is not part of the results, on stderr. */
export function printNotice(line: string): void {
  process.stderr.write(escapeControlCharacters(`${line}\n`));
}

const warned = new Set<string>();

/** Prints a warning on stderr, unless it has been printed before. */
export function printWarning(message: string): void {
  if (!warned.has(message)) printNotice(`Warning: ${message}`);
  warned.add(message);
}

/** Prints an error and sets the exit code to 1, but lets the command go on with its other objects. */
export function reportError(error: unknown): void {
  const reason = error instanceof StatusError && error.status.reason;
  process.stderr.write(formatError(reason ? `Error from server (${reason})` : 'lxpod', error));
  process.exitCode = 1;
}

/** For `.catch()`: reports that the API rejected one object. Other errors affect every object, and are rethrown. */
export function reportStatusError(error: unknown): undefined {
  if (!(error instanceof StatusError)) throw error;
  reportError(error);
}
