// Reads an LMDB file (data version 2, 64-bit, little-endian) that may be corrupt. LMDB itself maps the file and follows
// its pointers, so a damaged page crashes the process or silently truncates a listing. Nor can LMDB salvage records.

interface LmdbRecord {
  readonly key: Buffer;
  readonly value: Buffer;
}

interface LmdbContents {
  /** The readable records of the last transaction. If two have the same key, the later one is current. */
  readonly records: readonly LmdbRecord[];
  /** What is wrong with the file's structure. */
  readonly problems: readonly string[];
  /** The records in unused pages that look intact. LMDB copies a page to change it, so these are earlier versions. */
  staleRecords(): Iterable<LmdbRecord>;
}

/** Offsets in a page. The first two pages are meta pages, and the one with the later transaction is current. */
const PAGE = { number: 0, transaction: 8, flags: 18, lower: 20, upper: 22, body: 24 };
const META = { magic: 24, version: 28, pageSize: 48, freeTree: 48, mainTree: 96, lastPage: 144, transaction: 152 };
const META_BYTES = 160;
const TREE = { depth: 6, entries: 32, root: 40 };
const NODE = { size: 0, flags: 4, keySize: 6, key: 8 };
const [BRANCH, LEAF, OVERFLOW] = [1, 2, 4];
/** The flags for a page's type, and two that LMDB sets only in memory. */
const PAGE_TYPES = 0xc06f;
const IN_OVERFLOW = 1;
const MAGIC = 0xbeefc0de;
const PAGE_SIZES = [4096, 8192, 16_384, 32_768, 65_536];
/**
 * An intact file may end before its last page, as LMDB doesn't write a page that one transaction allocates and frees.
 */
const MAX_UNWRITTEN_BYTES = 2 ** 30;

class CorruptionError extends Error {}

export function readLmdbFile(file: Buffer): LmdbContents {
  const isMeta = (at: number): boolean =>
    at + META_BYTES <= file.length &&
    file.readUInt32LE(at + META.magic) === MAGIC &&
    file.readUInt32LE(at + META.version) === 2 &&
    PAGE_SIZES.includes(file.readUInt32LE(at + META.pageSize));
  const pageSize = PAGE_SIZES.find(isMeta) ?? (isMeta(0) ? file.readUInt32LE(META.pageSize) : undefined);
  if (!pageSize)
    return { records: [], problems: [file.length ? 'it has no header' : 'it is empty'], staleRecords: () => [] };

  const metas = [0, pageSize].filter((at) => isMeta(at) && file.readUInt32LE(at + META.pageSize) === pageSize);
  const [meta = 0] = metas.sort((a, b) => uint64(file, b + META.transaction) - uint64(file, a + META.transaction));
  const reader = new Reader(file, pageSize, file.subarray(meta, meta + META_BYTES));
  if (metas.length < 2) reader.problems.push('one of its two headers is lost');
  const [main, free] = [reader.tree(META.mainTree), reader.tree(META.freeTree)];
  const freePages = free.isWhole ? reader.freePages(free.records) : undefined;
  if (free.isWhole && !freePages) reader.problems.push('its list of free pages is wrong');
  // A leaf that is neither reachable nor free belonged to a lost branch page.
  const detached = !main.isWhole && freePages ? [...reader.unvisited(freePages)] : [];
  return {
    records: [...detached, ...main.records],
    problems: reader.problems,
    staleRecords: () => reader.unvisited(new Set()),
  };
}

function uint64(bytes: Buffer, at: number): number {
  return Number(bytes.readBigUInt64LE(at));
}

class Reader {
  readonly problems: string[] = [];
  readonly #file: Buffer;
  readonly #pageSize: number;
  readonly #meta: Buffer;
  readonly #visited = new Set<number>();

  constructor(file: Buffer, pageSize: number, meta: Buffer) {
    this.#file = file;
    this.#pageSize = pageSize;
    this.#meta = meta;
  }

  /** The records of the B-tree that the meta page describes at `at`, in order. */
  tree(at: number): { records: LmdbRecord[]; isWhole: boolean } {
    const records: LmdbRecord[] = [];
    const earlierProblems = this.problems.length;
    // The tree of free pages has numbers for keys, which don't sort as bytes.
    const isOrdered = (low?: Buffer, high?: Buffer): boolean =>
      at === META.freeTree || !low || !high || low.compare(high) <= 0;
    const walk = (number: number, depth: number, low?: Buffer, high?: Buffer): void => {
      if (this.#visited.has(number) || depth < 1) throw new CorruptionError(`page ${number} is misplaced`);
      this.#visited.add(number);
      const nodes = this.#nodes(number, depth > 1 ? BRANCH : LEAF);
      // A branch's first node has no key.
      const keys = nodes.map((node, index) => (depth > 1 && index === 0 ? low : keyOf(node)));
      if (![low, ...keys].every((key, index) => isOrdered(key, keys[index] ?? high)))
        this.problems.push(`the keys of page ${number} are out of order`);
      for (const [index, node] of nodes.entries()) {
        this.#attempt(() => {
          if (depth > 1) walk(node.readUIntLE(NODE.size, 6), depth - 1, keys[index], keys[index + 1] ?? high);
          else records.push(this.#record(node, number));
        });
      }
    };
    const root = this.#meta.readBigInt64LE(at + TREE.root);
    if (root !== -1n) this.#attempt(() => walk(Number(root), this.#meta.readUInt16LE(at + TREE.depth)));
    const counted = uint64(this.#meta, at + TREE.entries);
    if (this.problems.length === earlierProblems && records.length !== counted)
      this.problems.push(`it has ${records.length} of ${counted} records`);
    return { records, isWhole: this.problems.length === earlierProblems };
  }

  /** Returns `undefined` if the free lists name a page that is in use or past the end, which LMDB would overwrite. */
  freePages(lists: readonly LmdbRecord[]): Set<number> | undefined {
    const lastPage = uint64(this.#meta, META.lastPage);
    if (lastPage * this.#pageSize > this.#file.length + MAX_UNWRITTEN_BYTES) return undefined;
    const pages = new Set<number>();
    // A list starts with its length. A negative entry is the length of the run of pages that the next entry starts.
    for (const { value } of lists) {
      if (value.length < 8 || 8 * uint64(value, 0) >= value.length) return undefined;
      const entries = Array.from({ length: uint64(value, 0) }, (_, at) => Number(value.readBigInt64LE(8 * (at + 1))));
      for (const [at, first] of entries.entries()) {
        const count = first > 0 ? Math.max(1, -(entries[at - 1] ?? 0)) : 0;
        for (let page = first; page < first + count; page++) {
          if (page < 2 || page > lastPage || this.#visited.has(page)) return undefined;
          pages.add(page);
        }
        if (first > lastPage) return undefined;
      }
    }
    return pages;
  }

  /** The records of the leaf pages that no tree refers to. */
  *unvisited(skipped: ReadonlySet<number>): Generator<LmdbRecord> {
    const quietly = <T>(read: () => T): T | undefined => this.#attempt(read, []);
    for (let number = 2; number < this.#file.length / this.#pageSize; number++) {
      if (this.#visited.has(number) || skipped.has(number)) continue;
      for (const node of quietly(() => this.#nodes(number, LEAF)) ?? []) {
        const record = quietly(() => this.#record(node, number));
        if (record) yield record;
      }
    }
  }

  #attempt<T>(read: () => T, problems = this.problems): T | undefined {
    try {
      return read();
    } catch (error) {
      if (!(error instanceof CorruptionError)) throw error;
      problems.push(error.message);
      return undefined;
    }
  }

  /** Returns `count` pages, starting at `number`. Only the first has a header. */
  #pages(number: number, type: number, count = 1): Buffer {
    const [start, end] = [number * this.#pageSize, (number + count) * this.#pageSize];
    if (start < 0 || end > this.#file.length) throw new CorruptionError('it is cut short');
    const page = this.#file.subarray(start, end);
    const isIntact =
      uint64(page, PAGE.number) === number &&
      (page.readUInt16LE(PAGE.flags) & PAGE_TYPES) === type &&
      uint64(page, PAGE.transaction) <= uint64(this.#meta, META.transaction) &&
      number + count - 1 <= uint64(this.#meta, META.lastPage);
    if (!isIntact) throw new CorruptionError(`page ${number} is unreadable`);
    return page;
  }

  /** Returns a page's nodes. Each buffer extends to the end of the page. */
  #nodes(number: number, type: number): Buffer[] {
    const page = this.#pages(number, type);
    const body = page.subarray(PAGE.body);
    const [lower, upper] = [page.readUInt16LE(PAGE.lower), page.readUInt16LE(PAGE.upper)];
    if (lower < 2 || lower > upper || upper > body.length) throw new CorruptionError(`page ${number} is unreadable`);
    return Array.from({ length: lower >> 1 }, (_, index) => {
      const offset = body.readUInt16LE(2 * index);
      const node = body.subarray(offset);
      if (offset < upper || node.length < NODE.key || NODE.key + node.readUInt16LE(NODE.keySize) > node.length)
        throw new CorruptionError(`page ${number} is unreadable`);
      return node;
    });
  }

  #record(node: Buffer, number: number): LmdbRecord {
    const key = keyOf(node);
    const data = node.subarray(NODE.key + key.length);
    const [size, flags] = [node.readUInt32LE(NODE.size), node.readUInt16LE(NODE.flags)];
    if (flags === 0 && size <= data.length) return { key, value: data.subarray(0, size) };
    if (flags !== IN_OVERFLOW || data.length < 8) throw new CorruptionError(`page ${number} is unreadable`);
    const pages = this.#pages(uint64(data, 0), OVERFLOW, Math.ceil((PAGE.body + size) / this.#pageSize));
    return { key, value: pages.subarray(PAGE.body, PAGE.body + size) };
  }
}

function keyOf(node: Buffer): Buffer {
  return node.subarray(NODE.key, NODE.key + node.readUInt16LE(NODE.keySize));
}
