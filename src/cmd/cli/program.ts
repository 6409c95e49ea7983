import { setMaxListeners } from 'node:events';
import { Command, CommanderError } from 'commander';

import { hasCode, LxpodError, errorMessage } from '../../base/errors.ts';
import { escapeControlCharacters } from '../../base/text.ts';
import { VERSION } from '../../base/version.ts';

/** A program whose subcommands inherit lxpod's handling of wrong usage. */
export function createProgram(name: string): Command {
  return new Command(name).version(VERSION).exitOverride().showHelpAfterError('Add --help to see the usage.');
}

/** Runs a program, and turns its failure into one message and an exit code: 1, or 2 for wrong usage. */
export async function main(program: Command): Promise<void> {
  // Every Pod and container listens to the same few signals, which Node.js would report as a leak.
  setMaxListeners(0);
  process.stdout.on('error', (error) => {
    // A reader such as `head` may leave early. A command that streams has a listener of its own, which decides.
    if (hasCode(error, 'EPIPE') || process.stdout.listenerCount('error') > 1) return;
    process.stderr.write(formatError(program.name(), `cannot write the output: ${errorMessage(error)}`));
    process.exit(1);
  });
  try {
    await program.parseAsync();
  } catch (error) {
    if (error instanceof CommanderError) {
      process.exitCode = error.exitCode === 0 ? 0 : 2;
      return;
    }
    process.stderr.write(formatError(program.name(), error));
    process.exitCode = error instanceof LxpodError && error.code === 'usage' ? 2 : 1;
  }
}

export function formatError(prefix: string, error: unknown): string {
  const hint = error instanceof LxpodError && error.hint ? `${error.hint}\n` : '';
  return escapeControlCharacters(`${prefix}: ${errorMessage(error)}\n${hint}`);
}

/** Runs `work` with a signal that the first Ctrl-C or SIGTERM aborts, so that it can clean up. A second ends lxpod. */
export async function interruptible<T>(work: (signal: AbortSignal) => Promise<T>): Promise<T> {
  const controller = new AbortController();
  const restore = (): void => void process.off('SIGINT', abort).off('SIGTERM', abort);
  function abort(): void {
    restore();
    controller.abort();
  }
  process.on('SIGINT', abort).on('SIGTERM', abort);
  return work(controller.signal).finally(restore);
}
