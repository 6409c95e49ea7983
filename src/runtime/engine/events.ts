// The engine's stream of lifecycle events, which tells of the commands that its users run.
import { once } from 'node:events';
import { connect } from 'node:net';
import { WebSocket } from 'ws';
import { type Engine, withParameter } from './engine.ts';

export interface InstanceEvent {
  /** Such as `instance-paused`. */
  readonly action: string;
  readonly instance: string;
  readonly snapshot?: string;
  /** Set after a rename. */
  readonly oldName?: string;
}

interface Listener {
  /** From this call on, no event is missed. */
  readonly onOpen: () => void;
  readonly onEvent: (event: InstanceEvent) => void;
}

/** Follows the events of the project's instances. Resolves when the engine goes away, or `signal` aborts. */
export async function followInstanceEvents(engine: Engine, listener: Listener, signal: AbortSignal): Promise<void> {
  const url = withParameter('ws://engine/1.0/events?type=lifecycle', 'project', engine.project);
  const socket = new WebSocket(url, { createConnection: () => connect(engine.socket).unref() });
  socket.on('open', listener.onOpen).on('message', (data: Buffer) => {
    const event = parseEvent(data.toString());
    if (event) listener.onEvent(event);
  });
  // Errors are ignored, because `Runtime.status` reports an engine that is down.
  socket.on('error', () => {});
  await once(socket, 'close', { signal }).catch(() => socket.terminate());
}

function parseEvent(text: string): InstanceEvent | undefined {
  type Lifecycle = { action: string; source?: string; context?: { old_name?: string } | null };
  const { action, source = '', context } = (JSON.parse(text) as { metadata: Lifecycle }).metadata;
  const [, instance, snapshot] = /^\/1\.0\/instances\/([^/?]+)(?:\/snapshots\/([^/?]+))?/.exec(source) ?? [];
  if (!instance) return undefined;
  return { action, instance, snapshot: snapshot && decodeURIComponent(snapshot), oldName: context?.old_name };
}
