import { existsSync } from 'node:fs';
import { basename, delimiter, join } from 'node:path';
import { LxpodError } from '../../base/errors.ts';
import { type ProgramResult, type ProgramRunner, tryProgram } from '../../base/host/program.ts';

/** Where upstream's archive, Debian and Fedora install the standard plugins. */
export const PLUGIN_DIRS: readonly string[] = ['/opt/cni/bin', '/usr/lib/cni', '/usr/libexec/cni'];

export interface PluginCall {
  readonly command: 'ADD' | 'DEL';
  readonly type: string;
  /** The plugin's standard input. */
  readonly config: object;
  readonly containerId: string;
  readonly netns: string;
  readonly args: Readonly<Record<string, string>>;
  readonly binDirs: readonly string[];
  readonly timeoutMs: number;
  readonly run?: ProgramRunner;
}

export function findPlugin(type: string, binDirs: readonly string[]): string {
  const file = binDirs.map((directory) => join(directory, type)).find((each) => existsSync(each));
  if (file && basename(type) === type) return file;
  throw new LxpodError('unavailable', `the CNI plugin ${type} is not in ${binDirs.join(' or ')}`, {
    hint: 'The standard ones come with: apt install containernetworking-plugins',
  });
}

/** Runs one plugin as the CNI specification describes, and returns its result. */
export async function execPlugin(call: PluginCall): Promise<unknown> {
  const { type, command, binDirs, timeoutMs, run = tryProgram } = call;
  // CNI_ARGS has no way to quote its separators.
  const args = Object.entries(call.args).map(([name, value]) => `${name}=${value.replace(/[;=\0]/g, '_')}`);
  const env = {
    ...process.env,
    CNI_COMMAND: command,
    CNI_CONTAINERID: call.containerId,
    CNI_NETNS: call.netns,
    CNI_IFNAME: 'eth0',
    CNI_ARGS: ['IgnoreUnknown=1', ...args].join(';'),
    CNI_PATH: binDirs.join(delimiter),
  };
  const signal = AbortSignal.timeout(timeoutMs);
  const input = JSON.stringify(call.config);
  const result = await run(findPlugin(type, binDirs), [], { env, input, signal }).catch((cause: unknown) => {
    if (!signal.aborted) throw cause;
    throw new LxpodError('timeout', `the CNI plugin ${type} did not finish ${command} in ${timeoutMs / 1000} s`);
  });
  const output = parseOutput(result.stdout);
  if (result.status === 0 && (output || command === 'DEL')) return output;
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
