import { escapeControlCharacters } from '../../../base/text.ts';
import type { PullProgress } from '../../../runtime/images.ts';

export interface ProgressBar {
  readonly update: (progress: PullProgress) => void;
  /** Clears the bar. Call it before printing anything else. */
  readonly done: () => void;
}

type Terminal = Pick<NodeJS.WriteStream, 'write' | 'isTTY' | 'columns'>;

const REDRAW_MS = 80;
const BAR_WIDTH = 24;
const CLEAR_LINE = '\r\x1b[K';

/** The bars on a terminal share its last line, so that concurrent pulls don't garble each other. */
const lines = new WeakMap<Terminal, Map<object, string>>();

/** A progress bar for an image pull. It prints nothing unless stderr is a terminal. */
export function createProgressBar(label: string, terminal: Terminal = process.stderr): ProgressBar {
  const shown = lines.get(terminal) ?? new Map<object, string>();
  lines.set(terminal, shown);
  let drawnAt = -Infinity;

  function draw(): void {
    const [first = '', ...others] = shown.values();
    const line = others.length > 0 ? `${first} (and ${others.length} more)` : first;
    // A line that wraps can't be redrawn.
    terminal.write(CLEAR_LINE + line.slice(0, (terminal.columns || 80) - 1));
  }

  const bar: ProgressBar = {
    update(progress) {
      if (!terminal.isTTY || performance.now() - drawnAt < REDRAW_MS) return;
      drawnAt = performance.now();
      shown.set(bar, `${formatProgress(progress)}  ${escapeControlCharacters(label).replace(/\s/g, ' ')}`);
      draw();
    },
    done() {
      if (shown.delete(bar)) draw();
    },
  };
  return bar;
}

/** Decimal units, as Docker and crictl print them. */
export function formatBytes(bytes: number): string {
  const units = ['B', 'kB', 'MB', 'GB', 'TB'];
  const rounded = Number(bytes.toPrecision(3));
  const power = Math.min(Math.floor(Math.log10(Math.max(rounded, 1)) / 3), units.length - 1);
  return `${Number((rounded / 1000 ** power).toPrecision(3))} ${units[power]}`;
}

function formatProgress({ stage, doneBytes, totalBytes, fraction }: PullProgress): string {
  const part = Math.min(fraction ?? (totalBytes > 0 ? doneBytes / totalBytes : 0), 1);
  const bar = '='.repeat(Math.round(part * BAR_WIDTH)).padEnd(BAR_WIDTH);
  const amount =
    totalBytes > 0 ? `${formatBytes(doneBytes)} of ${formatBytes(totalBytes)}` : `${Math.round(part * 100)}%`;
  return `${stage === 'download' ? 'Downloading' : 'Unpacking  '} [${bar}] ${amount}`;
}
