import fc from 'fast-check';
import { FrameWriter } from '../../src/client/streaming/httpstream/spdy-frames.ts';

const stream = fc.constantFrom(1, 3, 5, 7, 9, 2);
const fin = fc.boolean();
const bytes = fc.uint8Array({ maxLength: 60 }).map((array) => Buffer.from(array));
const headers = fc
  .record({
    streamtype: fc.constantFrom('error', 'data', 'stdin', 'stdout', 'stderr', 'resize', 'other'),
    requestid: fc.constantFrom('0', '1', ''),
    port: fc.constantFrom('9', '0', '-1', '1e9', 'http'),
  })
  .map((record) => new Map(Object.entries(record)));
const frameOf = (type, fields) => fc.record({ type: fc.constant(type), ...fields }, { noNullPrototype: true });

export const frames = fc.array(
  fc.oneof(
    frameOf('open', { stream, headers, fin }),
    frameOf('reply', { stream, fin }),
    frameOf('data', { stream, data: bytes, fin }),
    frameOf('reset', { stream, status: fc.nat(12) }),
    frameOf('ping', { id: fc.nat() }),
  ),
  { maxLength: 12 },
);

export function encodeFrames(list) {
  const writer = new FrameWriter();
  return Buffer.concat(list.flatMap((frame) => writer.encode(frame)));
}

/** The start of a real exec or port-forward, so that what follows reaches the code behind the set-up. */
const opening = fc
  .constantFrom([], ['error', 'data'], ['error', 'stdin', 'stdout', 'stderr'], ['error', 'stdin', 'stdout', 'resize'])
  .map((types) =>
    types.map((streamtype, index) => ({
      type: 'open',
      stream: 2 * index + 1,
      headers: new Map(Object.entries({ streamtype, requestid: '0', port: '9' })),
    })),
  );

/** Frames in any order, with some bytes changed and rubbish behind them. */
export const damagedFrames = fc
  .tuple(opening, frames, fc.array(fc.tuple(fc.nat(), fc.nat(255)), { maxLength: 3 }), bytes)
  .map(([first, rest, changes, tail]) => {
    const all = Buffer.concat([encodeFrames([...first, ...rest]), tail]);
    for (const [at, value] of changes) all[at % all.length] = value;
    return all;
  });
