// A system's reboots show only as Events, because its container keeps running.
import type { RuntimeEvent } from '../../../runtime/runtime.ts';
import { findContainer } from '../../pod/spec.ts';
import type { PodContext } from './context.ts';

export function recordRebootEvent(context: PodContext, { type, containerId }: RuntimeEvent): void {
  if (!containerId || (type !== 'rebooted' && type !== 'reboot-delayed')) return;
  const { name } = context.host.runtime.getContainer(containerId).config;
  const container = findContainer(context.pod, name);
  if (type === 'rebooted') return context.recordEvent('Normal', 'Rebooted', `Rebooted container ${name}`, container);
  const message = `The system in container ${name} keeps rebooting as soon as it boots, so its boots are slowed down`;
  context.recordEvent('Warning', 'RebootLoop', message, container);
}
