// Asks a system how far its boot has come, and reads the answer. The system writes that answer, so it is untrusted.
import { escapeControlCharacters } from '../../../base/text.ts';

/**
 * Prints lines of the form `KIND TEXT`, less than 10 KiB in all. It needs only what BusyBox has. Under systemd it waits for
 * the end of the boot, which includes cloud-init. cloud-init only logs that it couldn't read its user-data.
 */
export const REPORT_SCRIPT = String.raw`
PATH=/usr/sbin:/usr/bin:/sbin:/bin:/run/current-system/sw/bin:$PATH; exec 2>/dev/null
report() { cut -b "1-$2" | tail -n "$3" | sed "s/^/$1 /"; }
if [ -d /run/systemd/system ] || readlink /proc/1/exe | grep -q systemd; then
  { echo unknown; systemctl is-system-running --wait || systemctl is-system-running; } | report systemd 20 1
  systemctl list-units --state=failed --plain --no-legend | report unit 80 20
fi
if [ -e /run/cloud-init/result.json ]; then
  echo cloud-init done
  sed -n '/"errors": \[$/,/^ *\]/p' /run/cloud-init/result.json | report error 400 8
  tail -c 4000000 /var/log/cloud-init.log | grep -aE "running 'init-local'|WARNING\]: (Failed loading yaml|Unhandled non-multipart|Invalid cloud-config|.*schema validation)|^Command: |^Exit code: " | report log 200 16
  tail -n 20 /var/log/cloud-init-output.log | grep -a '^/var/lib/cloud/instance/scripts/' | report output 200 1
elif [ -e /run/cloud-init/status.json ]; then echo cloud-init running
elif [ ! -e /etc/cloud/cloud-init.disabled ] && command -v cloud-init >/dev/null; then echo cloud-init installed
fi
echo end`;

export interface BootReport {
  readonly isFinished: boolean;
  /** systemd's failed units, apart from cloud-init's own. */
  readonly failedUnits: readonly string[];
  readonly cloudInitErrors: readonly string[];
  /** Whether the system lacks what its user-data was to run, write or install. */
  readonly isUnconfigured: boolean;
}

/** Without systemd, an installed cloud-init that hasn't started after this time is taken to be off. */
const CLOUD_INIT_START_MS = 30_000;
/** The modules that fail because of the user's data. Others, such as `locale`, fail on many an image by themselves. */
const USER_MODULES = /^(bootcmd|runcmd|scripts.user|write.files|package|users.groups)/;

/** Returns undefined if the script didn't run to its end. */
export function parseBootReport(output: string, uptimeMs: number): BootReport | undefined {
  const lines = output.split('\n');
  if (!lines.includes('end')) return undefined;
  const all = (kind: string): string[] =>
    lines.filter((line) => line.startsWith(`${kind} `)).map((line) => line.slice(kind.length).trim());
  const [[systemd], [cloudInit]] = [all('systemd'), all('cloud-init')];
  const isCloudInitDue = cloudInit === 'running' || (cloudInit === 'installed' && uptimeMs < CLOUD_INIT_START_MS);
  // The log goes on from one boot to the next.
  const log = all('log').join('\n').split("running 'init-local'").at(-1) ?? '';
  const unread = describeUnreadUserData(log);
  const failures = all('error').flatMap((line) => parseError(line) ?? []);
  const errors = [
    ...unread,
    ...failures.map(({ module, cause }) => {
      const scripts = module.startsWith('scripts') ? describeFailedScripts(log, all('output')) : '';
      return [module, scripts || cause].filter(Boolean).join(': ');
    }),
    ...(/Invalid cloud-config|schema validation/.test(log) && unread.length === 0 ? [SCHEMA_ERROR] : []),
  ];
  const units = all('unit').map((line) => line.split(' ')[0] ?? '');
  return {
    isFinished: systemd === undefined ? !isCloudInitDue : systemd === 'running' || systemd === 'degraded',
    failedUnits: units.filter((unit) => !unit.startsWith('cloud-')),
    cloudInitErrors: errors,
    isUnconfigured: unread.length > 0 || failures.some(({ module }) => USER_MODULES.test(module)),
  };
}

const SCHEMA_ERROR = 'user-data does not match the schema, as `cloud-init schema --system` explains';

/** The log quotes the user-data, which may come from a Secret, so nothing is taken from it but a position. */
function describeUnreadUserData(log: string): string[] {
  const errors = [];
  if (log.includes('Failed loading yaml')) {
    const position = /Invalid format at (line \d+ column \d+)/.exec(log)?.[1];
    errors.push(`user-data is not a valid YAML mapping${position ? `, at ${position}` : ''}`);
  }
  // Empty vendor-data gets this warning too.
  if (/Unhandled non-multipart .* userdata: 'b['"](?!(\\n| )*['"])/.test(log))
    errors.push(
      'user-data was ignored, as its first line is not #cloud-config, #! or another header that cloud-init knows',
    );
  return errors;
}

/** Reads a JSON string such as `('module', Error('text'))`, which may be cut short. Only the text's first line is safe to show. */
function parseError(line: string): { module: string; cause: string } | undefined {
  const [, module = '', rest] = /^"(?!errors":)(?:\('([\w-]+)', (?:\w+\(\\?["']?)?)?(.*)/.exec(line) ?? [];
  if (rest === undefined) return undefined;
  const [first = ''] = rest.split(/\\+n/);
  const code = /Exit code: (\d+)/.exec(rest)?.[1];
  const program = /Command: \['([\w./-]+)'/.exec(rest)?.[1] ?? 'a command';
  const cause = code ? `${program} exited with ${code}` : first.replace(/(\\?["']\)\))?",?$/, '');
  return { module, cause };
}

/** `shellErrors` are what a shell said about one of the scripts, such as that a command wasn't found. */
function describeFailedScripts(log: string, shellErrors: readonly string[]): string {
  const exits = [...log.matchAll(/^Command: \['\/var\/lib\/cloud\/\S*scripts\/([^']+)'\]\nExit code: (\d+)/gm)];
  const details = shellErrors.map((line) => ` (${line.replace('/var/lib/cloud/instance/scripts/', '')})`);
  return exits.length > 0
    ? exits.map(([, name, code]) => `${name} exited with ${code}`).join(', ') + details.join('')
    : '';
}

const MAX_MESSAGE_LENGTH = 800;

/** Makes a list from a report fit for an Event. */
export function formatList(items: readonly string[], separator: string): string {
  const text = escapeControlCharacters(items.join(separator)).replace(/\p{Cf}/gu, '');
  return text.length > MAX_MESSAGE_LENGTH ? `${text.slice(0, MAX_MESSAGE_LENGTH)}...` : text;
}
