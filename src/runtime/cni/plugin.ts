import { existsSync } from 'node:fs';
import { basename, delimiter, isAbsolute, join } from 'node:path';
import { LxpodError } from '../../base/errors.ts';
import { type ProgramResult, type ProgramRunner, tryProgram } from '../../base/host/program.ts';

export const POD_INTERFACE = 'eth0';
/** The Pod network's interface in a Pod that has a card named `eth0`. */
export const RENAMED_POD_INTERFACE = 'pod0';
/** The limit for VERSION, STATUS and GC, each of which can hold up other work. */
export const QUERY_TIMEOUT_MS = 10_000;

/** Where upstream's archive and the distributions install the standard plugins. */
const STANDARD_DIRS = [
  '/opt/cni/bin',
  '/usr/lib/cni',
  '/usr/libexec/cni',
  '/usr/local/lib/cni',
  '/usr/local/libexec/cni',
];

/** `CNI_PATH` comes first, as for CNI's own tools. NixOS, for one, has no standard directory. */
export function pluginDirs(env: NodeJS.ProcessEnv = process.env): string[] {
  return [...new Set([...(env.CNI_PATH?.split(delimiter).filter(isAbsolute) ?? []), ...STANDARD_DIRS])];
}

export interface PluginCall {
  readonly command: 'ADD' | 'DEL' | 'VERSION' | 'STATUS' | 'GC';
  readonly type: string;
  /** The plugin's standard input. */
  readonly config: object;
  /** These four are for ADD and DEL. */
  readonly containerId?: string;
  readonly ifName?: string;
  readonly netns?: string;
  readonly args?: Readonly<Record<string, string>>;
  readonly binDirs: readonly string[];
  readonly timeoutMs: number;
  readonly run?: ProgramRunner;
}

export function findPlugin(type: string, binDirs: readonly string[]): string {
  const file = binDirs.map((directory) => join(directory, type)).find((each) => existsSync(each));
  if (file && basename(type) === type) return file;
  throw new LxpodError('unavailable', `the CNI plugin ${type} is not in ${binDirs.join(' or ')}`, {
    hint: '`lxpod doctor` says how to install the standard ones.',
  });
}

/** Runs one plugin as the CNI specification describes, and returns its result. */
export async function execPlugin(call: PluginCall): Promise<unknown> {
  const { type, command, binDirs, timeoutMs, run = tryProgram } = call;
  // CNI_ARGS has no way to quote its separators.
  const args = Object.entries(call.args ?? {}).map(([name, value]) => `${name}=${value.replace(/[;=\0]/g, '_')}`);
  const env = {
    ...process.env,
    CNI_COMMAND: command,
    CNI_CONTAINERID: call.containerId,
    CNI_NETNS: call.netns,
    CNI_IFNAME: call.containerId && (call.ifName ?? POD_INTERFACE),
    CNI_ARGS: call.containerId && ['IgnoreUnknown=1', ...args].join(';'),
    CNI_PATH: binDirs.join(delimiter),
  };
  const signal = AbortSignal.timeout(timeoutMs);
  const input = JSON.stringify(call.config);
  const result = await run(findPlugin(type, binDirs), [], { env, input, signal }).catch((cause: unknown) => {
    if (!signal.aborted) throw cause;
    throw new LxpodError('timeout', `the CNI plugin ${type} did not finish ${command} in ${timeoutMs / 1000} s`);
  });
  const output = parseOutput(result.stdout);
  if (result.status === 0 && (output || command !== 'ADD')) return output;
  throw new LxpodError('failed', `the CNI plugin ${type} failed in ${command}: ${describeFailure(result, output)}`);
}

interface PluginOutput {
  readonly msg?: string;
  readonly details?: string;
}

function parseOutput(text: string): PluginOutput | undefined {
  try {
    return (JSON.parse(text) as PluginOutput | null) ?? undefined;
  } catch {
    return undefined;
  }
}

function describeFailure({ status, stderr }: ProgramResult, output: PluginOutput | undefined): string {
  if (output?.msg) return output.details ? `${output.msg}; ${output.details}` : output.msg;
  if (status === 0) return 'its answer is not JSON';
  return stderr.trim() || (status === null ? 'it was killed' : `it exited with ${status}`);
}
