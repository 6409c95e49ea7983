import { ignoring } from '../../base/errors.ts';
import { type ProgramRunner, tryProgram } from '../../base/host/program.ts';

/**
 * Deletes the flows that match conntrack's `filter`, so that their next packets meet today's rules. The kernel judges
 * and translates only a flow's first packet, and a busy flow never expires.
 */
export async function deleteFlows(filter: readonly string[], run: ProgramRunner = tryProgram): Promise<void> {
  // The exit code is 1 if nothing matches.
  await run('conntrack', ['--delete', ...filter]).catch(ignoring('unavailable'));
}
