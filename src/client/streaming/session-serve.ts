import type { Readable } from 'node:stream';
import { finished } from 'node:stream/promises';
import type { Session } from '../../runtime/runtime.ts';
import type { Lane } from './lane.ts';
import { decodeSizes, encodeOutcome, type Outcome, type StreamOptions } from './protocol.ts';
import { acceptPeer, type Peer } from './session-accept.ts';
import type { Upgrade } from './upgrade.ts';

/**
 * Serves one exec or attach, over SPDY or WebSocket. The client is told if `start` fails. It throws if the client breaks
 * the protocol, and has dealt with the socket by then.
 */
export async function serveSession(
  upgrade: Upgrade,
  options: StreamOptions,
  start: () => Promise<Session>,
): Promise<void> {
  const accepted = acceptPeer(upgrade, options);
  // Opening SPDY's streams takes as long as a whole exec. A session waits for them only if it has input or a size to miss.
  const starting = (options.stdin || options.tty ? accepted : Promise.resolve()).then(start);
  const started = starting.catch(() => undefined);
  const peer = await accepted.catch(async (error: unknown) => {
    await (await started)?.close();
    throw error;
  });
  const { lanes } = peer;
  // Nobody reads these, and what a client put there would otherwise hold the whole connection up.
  for (const name of ['stdout', 'stderr', 'error'] as const) lanes.get(name)?.resume();

  const outcome = await relay(peer, starting).catch((error: unknown): Outcome => ({ error }));
  lanes.get('stdin')?.unpipe().resume();
  if (outcome) lanes.get('error')?.write(encodeOutcome(outcome, peer.version));
  await Promise.allSettled([...lanes.values()].map((lane) => finished(lane.end(), { readable: false })));
  peer.hangUp();
  const breach = await peer.closed;
  if (breach) throw breach;
}

/** Returns nothing if the client went first. */
async function relay({ lanes, closed }: Peer, starting: Promise<Session>): Promise<Outcome | undefined> {
  const session = await starting;
  try {
    feed(lanes.get('stdin'), session);
    const sizes = lanes.get('resize');
    // A client that sends nonsense for a size loses resizing, but not its shell.
    if (sizes) followSizes(sizes, session).catch(() => {});
    const outputs = [drain(session.stdout, lanes.get('stdout')), drain(session.stderr, lanes.get('stderr'))];
    const ended = Promise.all([session.exit, ...outputs]).then(([code]) => ({ code }));
    return await Promise.race([ended, closed.then(() => undefined)]);
  } finally {
    await session.close();
  }
}

function feed(lane: Lane | undefined, { stdin }: Session): void {
  if (!lane || !stdin) return void lane?.resume();
  // A command may close its input and run on.
  const discard = (): unknown => lane.unpipe().resume();
  stdin.on('error', discard).on('close', discard);
  if (lane.destroyed) stdin.end();
  else lane.on('close', () => stdin.end()).pipe(stdin);
}

async function drain(output: Readable, lane: Lane | undefined): Promise<void> {
  if (!lane || lane.destroyed) output.resume();
  else output.pipe(lane, { end: false }).on('close', () => output.resume());
  // An output that is cut off has ended too: the exit code tells the rest.
  await finished(output, { writable: false }).catch(() => {});
}

async function followSizes(lane: Lane, session: Session): Promise<void> {
  for await (const size of decodeSizes(lane)) session.resize(size);
}
