// Rewrites the links of a proxied HTML page while it streams. It is loaded when the first such page passes.
import { type TokenizerCallbacks, Tokenizer } from 'htmlparser2';

/** The attributes that hold a URL, each with the elements that have it. */
const LINK_ATTRIBUTES = new Set(
  Object.entries({
    action: 'form',
    background: 'body',
    cite: 'blockquote del ins q',
    classid: 'object',
    codebase: 'applet object',
    data: 'object',
    formaction: 'button input',
    href: 'a area base link',
    icon: 'command',
    longdesc: 'frame iframe img',
    manifest: 'html',
    poster: 'video',
    profile: 'head',
    src: 'audio embed frame iframe img input script source video',
    usemap: 'img input object',
  }).flatMap(([attribute, elements]) => elements.split(' ').map((element) => `${element} ${attribute}`)),
);

/** How much of an unfinished tag is held back. A longer link, such as a `data:` URL, passes as it is. */
const MAX_HELD_BYTES = 64 * 1024;

/** Passes each link through `rewrite`, and leaves every other byte as it is, in any encoding that extends ASCII. */
export async function* rewriteLinks(
  page: AsyncIterable<Buffer>,
  rewrite: (link: string) => string,
): AsyncGenerator<Buffer> {
  // Positions count from the start of the page. `held` is the input from `heldFrom` on, which isn't yet in `output`.
  let [output, held, heldFrom] = ['', '', 0];
  let [element, isLink] = ['', false];
  let value: { start: number; end: number } | undefined;
  const read = (start: number, end: number): string =>
    start < heldFrom ? '' : held.slice(start - heldFrom, end - heldFrom);
  const take = (end: number): string => {
    const taken = read(heldFrom, Math.max(end, heldFrom));
    [held, heldFrom] = [held.slice(taken.length), heldFrom + taken.length];
    return taken;
  };
  const release = (end: number): void => void (output += take(end));
  const ignore = (): void => {};

  const callbacks: TokenizerCallbacks = {
    onopentagname: (start, end) => void (element = read(start, end)),
    onattribname: (start, end) => void (isLink = LINK_ATTRIBUTES.has(`${element} ${read(start, end)}`.toLowerCase())),
    onattribdata: (start, end) => void (value = { start: value?.start ?? start, end }),
    onattribend() {
      if (isLink && value && value.start >= heldFrom) {
        release(value.start);
        output += rewrite(take(value.end));
      }
      value = undefined;
    },
    ontext: (_, end) => release(end),
    onclosetag: (_, end) => release(end + 1),
    oncomment: (_, end) => release(end + 1),
    onopentagend: (end) => release(end + 1),
    onselfclosingtag: (end) => release(end + 1),
    onattribentity: ignore,
    oncdata: ignore,
    ondeclaration: ignore,
    onend: ignore,
    onprocessinginstruction: ignore,
    ontextentity: ignore,
  };
  const tokenizer = new Tokenizer({ decodeEntities: false }, callbacks);
  for await (const chunk of page) {
    const text = chunk.toString('latin1');
    held += text;
    tokenizer.write(text);
    release(heldFrom + held.length - MAX_HELD_BYTES);
    yield Buffer.from(output, 'latin1');
    output = '';
  }
  yield Buffer.from(held, 'latin1');
}
