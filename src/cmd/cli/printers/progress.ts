import { escapeControlCharacters } from '../../../base/text.ts';
import type { PullProgress } from '../../../runtime/images.ts';

type Terminal = Pick<NodeJS.WriteStream, 'write' | 'isTTY' | 'columns'>;

const REDRAW_MS = 80;
const BAR_WIDTH = 24;
const CLEAR_LINE = '\r\x1b[K';

/** Shows the progress of image pulls on a terminal's last line, which concurrent pulls share. A pipe gets nothing. */
export class ProgressBar {
  readonly #terminal: Terminal;
  /** The text for each pull in progress, by its label. */
  readonly #pulls = new Map<string, string>();
  #drawnAt = -Infinity;

  constructor(terminal: Terminal) {
    this.#terminal = terminal;
  }

  update(label: string, progress: PullProgress): void {
    if (!this.#terminal.isTTY) return;
    this.#pulls.set(label, `${formatProgress(progress)}  ${escapeControlCharacters(label).replace(/\s/g, ' ')}`);
    if (performance.now() - this.#drawnAt >= REDRAW_MS) this.#draw();
  }

  /** Removes one pull, or all of them. Remove all before printing anything else. */
  clear(label?: string): void {
    const labels = label === undefined ? [...this.#pulls.keys()] : [label];
    if (labels.filter((each) => this.#pulls.delete(each)).length > 0) this.#draw();
  }

  #draw(): void {
    this.#drawnAt = performance.now();
    const [first = '', ...others] = this.#pulls.values();
    const line = others.length > 0 ? `${first} (and ${others.length} more)` : first;
    // A line that wraps can't be redrawn.
    this.#terminal.write(CLEAR_LINE + line.slice(0, (this.#terminal.columns || 80) - 1));
  }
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
