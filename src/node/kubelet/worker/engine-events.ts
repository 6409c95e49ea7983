// Records the Events that follow from a user's commands to the engine.
import type { RuntimeEvent } from '../../../runtime/runtime.ts';
import { findContainer } from '../../pod/spec.ts';
import type { PodContext } from './context.ts';

export function recordEngineEvent(context: PodContext, { type, containerId, notice }: RuntimeEvent): void {
  if (!containerId || !(notice || type === 'paused' || type === 'resumed')) return;
  const { name } = context.host.runtime.getContainer(containerId).config;
  const container = findContainer(context.pod, name);
  if (notice) return context.recordEvent('Warning', 'EngineCommand', notice, container);
  const reason = type === 'paused' ? 'Paused' : 'Resumed';
  context.recordEvent('Normal', reason, `${reason} container ${name}`, container);
}
