import { PassThrough, Transform } from 'node:stream';
import { StringDecoder } from 'node:string_decoder';
import { escapeControlCharacters } from '../../../base/terminal.ts';

// oxlint-disable no-control-regex
const HARMLESS = /(\x1b\[[\d;]{0,32}m|\r\n)/;
const MAY_BECOME_HARMLESS = /(\x1b(\[[\d;]{0,32})?|\r)$/;

/** For a terminal, escapes every control sequence but colours. A file or a pipe gets the bytes as they are. */
export function escapeForTerminal(output: { isTTY?: boolean }): Transform {
  if (!output.isTTY) return new PassThrough();
  const decoder = new StringDecoder();
  let held = '';
  let coloured = false;
  return new Transform({
    transform(chunk: Buffer, _encoding, done) {
      const text = held + decoder.write(chunk);
      held = MAY_BECOME_HARMLESS.exec(text)?.[0] ?? '';
      const parts = text.slice(0, text.length - held.length).split(HARMLESS);
      coloured ||= parts.some((part, at) => at % 2 === 1 && part !== '\r\n');
      done(null, parts.map((part, at) => (at % 2 === 1 ? part : escapeControlCharacters(part))).join(''));
    },
    flush(done) {
      done(null, escapeControlCharacters(held + decoder.end()) + (coloured ? '\x1b[0m' : ''));
    },
  });
}
