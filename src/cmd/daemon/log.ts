import { type DestinationStream, type Level, type Logger, pino } from 'pino';
import { errorMessage, LxpodError } from '../../base/errors.ts';
import type { Runtime } from '../../runtime/runtime.ts';

export interface LogOptions {
  readonly level: Level;
  readonly format: 'json' | 'keyvalue' | 'pretty';
  /** A path, or the descriptor of stdout or stderr. */
  readonly target: string | 1 | 2;
}

/** While the disk is full, up to this many bytes of log lines are buffered. Further lines are dropped. */
const MAX_BACKLOG_BYTES = 1024 * 1024;

export function openLog({ level, format, target }: LogOptions): Logger {
  const destination = openDestination(target);
  const render = { json: (line: string) => line, keyvalue: toKeyValue, pretty: toPretty }[format];
  return pino(
    { level, base: undefined, timestamp: pino.stdTimeFunctions.isoTime, formatters: { level: (l) => ({ level: l }) } },
    { write: (line) => destination.write(render(line)) },
  );
}

/** Returns the `onWarning` for background failures. Only an unexpected error is logged with its stack. */
export function warningsTo(log: Logger): (error: unknown) => void {
  return (error) => log.warn(error instanceof LxpodError ? { hint: error.hint } : { err: error }, errorMessage(error));
}

function openDestination(dest: LogOptions['target']): DestinationStream {
  try {
    // Write errors are ignored: they are no reason to stop serving, and there is nowhere to report them.
    return pino.destination({ dest, sync: true, mode: 0o640, maxLength: MAX_BACKLOG_BYTES }).on('error', () => {});
  } catch (cause) {
    throw new LxpodError('failed', `cannot open the log file: ${errorMessage(cause)}`, { cause });
  }
}

function toKeyValue(line: string): string {
  return `${pairs(JSON.parse(line) as object).join(' ')}\n`;
}

function toPretty(line: string): string {
  const { time, level, msg, ...rest } = JSON.parse(line) as { time: string; level: string; msg: string };
  return `${[time, level.toUpperCase().padEnd(5), escape(msg), ...pairs(rest)].join(' ')}\n`;
}

function pairs(entry: object): string[] {
  return Object.entries(entry).map(([key, value]: [string, unknown]) => {
    const plain = typeof value === 'string' && /^[\w.:/@+-]+$/.test(value);
    return `${key}=${plain ? value : escape(JSON.stringify(value))}`;
  });
}

/** Escapes control characters, so that an entry stays on one line whatever a name or a message contains. */
function escape(text: string): string {
  return text.replace(/\p{Cc}/gu, (char) => `\\u${char.charCodeAt(0).toString(16).padStart(4, '0')}`);
}

/** Logs each container's start, reboots and exit. The exit message is left out, because it can quote the container's own output. */
export function logContainers(runtime: Runtime, log: Logger): void {
  runtime.subscribe(({ type, sandboxId, containerId, notice }) => {
    if (!containerId || !['started', 'stopped', 'rebooted', 'reboot-delayed', 'notice'].includes(type)) return;
    // The sandbox can be missing if its record was damaged.
    const pod = runtime.listSandboxes().find(({ id }) => id === sandboxId)?.config;
    const { config, exit, rootImage } = runtime.getContainer(containerId);
    const entry = { pod: pod && `${pod.namespace}/${pod.name}`, name: config.name, container: containerId };
    if (notice) return log.warn(entry, notice);
    if (type === 'stopped') return log.info({ ...entry, code: exit?.code, reason: exit?.reason }, 'container exited');
    if (type === 'rebooted') return log.info(entry, 'system rebooted');
    if (type === 'reboot-delayed') return log.info(entry, 'system is in a reboot loop, so its boot is delayed');
    log.info(entry, 'container started');
    // This is logged because CRI gives a runtime no way to record an Event.
    if (rootImage && config.imageName && rootImage !== config.imageName)
      log.info(
        { ...entry, image: config.imageName, rootImage },
        'the image is not used, as the container keeps its root',
      );
  });
}
