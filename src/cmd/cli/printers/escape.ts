import { PassThrough, Transform } from 'node:stream';
import { StringDecoder } from 'node:string_decoder';
import { escapeControlCharacters } from '../../../base/text.ts';

// oxlint-disable no-control-regex
/** A colour sequence, or CRLF. */
const ALLOWED_SEQUENCE = /(\x1b\[[\d;]{0,32}m|\r\n)/;
/** The start of one of those at the end of a chunk. It is held back until the next chunk. */
const INCOMPLETE_SEQUENCE = /(\x1b(\[[\d;]{0,32})?|\r)$/;

/** For a terminal, escapes every control sequence but colours. A file or a pipe gets the bytes unchanged. */
export function escapeForTerminal(output: { isTTY?: boolean }): Transform {
  if (!output.isTTY) return new PassThrough();
  const decoder = new StringDecoder();
  let pending = '';
  let coloured = false;
  return new Transform({
    transform(chunk: Buffer, _encoding, done) {
      const text = pending + decoder.write(chunk);
      pending = INCOMPLETE_SEQUENCE.exec(text)?.[0] ?? '';
      const parts = text.slice(0, text.length - pending.length).split(ALLOWED_SEQUENCE);
      coloured ||= parts.some((part, at) => at % 2 === 1 && part !== '\r\n');
      done(null, parts.map((part, at) => (at % 2 === 1 ? part : escapeControlCharacters(part))).join(''));
    },
    flush(done) {
      done(null, escapeControlCharacters(pending + decoder.end()) + (coloured ? '\x1b[0m' : ''));
    },
  });
}
