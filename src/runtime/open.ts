import type { Engine } from '../engine/engine.ts';
import { LxpodError } from '../errors.ts';
import type { Paths } from '../host/paths.ts';
import type { Images } from '../image/types.ts';
import type { Network } from '../network/types.ts';
import type { Runtime } from './types.ts';

export interface RuntimeOptions {
  /** Names a set of Pods. One process has it open at a time, and sees no Pod of another scope. */
  readonly scope: string;
  readonly paths: Paths;
  readonly engine: Engine;
  readonly images: Images;
  readonly network: Network;
  /** Without it: systemd where systemd runs the machine. */
  readonly cgroupDriver?: 'systemd' | 'cgroupfs';
  /** The engine's profiles that every container gets. */
  readonly profiles?: readonly string[];
  /** What a Pod's annotations may ask for. The default is nothing. */
  readonly allow?: { readonly profiles?: readonly string[]; readonly nesting?: boolean };
  /** Hears of failures in the background, which no caller is waiting for. */
  readonly onWarning: (error: unknown) => void;
}

/** Opens a scope and takes its Pods up again. Throws `exists` if another process has it open. */
export async function openRuntime(options: RuntimeOptions): Promise<Runtime> {
  throw new LxpodError('unsupported', `cannot open ${options.scope}`);
}

/** The names of the scopes on this machine, open or not. */
export async function listScopes(paths: Paths): Promise<string[]> {
  throw new LxpodError('unsupported', `cannot list ${paths.state}`);
}
