// A stamp marks how far a server's data has advanced. Valkey forgets its replication offset at a restart, so the
// operator writes stamps into the data itself. A stamp is a function library, which is replicated and saved like any
// write, but is not a key and survives FLUSHALL.

export interface Stamp {
  /** A random ID of the cluster's data. Stamps of different lineages can't be compared. */
  readonly lineage: string;
  /** The term of the primary that wrote the stamp. */
  readonly term: number;
  /** That primary's replication offset, which orders the stamps of one term. */
  readonly offset: number;
  /** That primary's change counter, which shows whether anything was written since. */
  readonly changes: number;
  /** The number of voters. It is needed if a cluster is created again on these volumes. */
  readonly voters: number;
}

export const STAMP_FUNCTION = 'lxpod_stamp';

// The Pod's script reports on a server's files through two settings that Valkey uses only for syslog and cluster mode.
export const FILES_SETTING = 'syslog-ident';
export const TAIL_SETTING = 'cluster-announce-human-nodename';
/** The value of `FILES_SETTING` if the server last stopped before it had saved a full sync. */
export const PARTIAL_FILES = 'partial-files';

export function formatStamp({ lineage, term, offset, changes, voters }: Stamp): string {
  return `stamp.${lineage}.${term}.${offset}.${changes}.${voters}`;
}

export function parseStamp(text: unknown): Stamp | undefined {
  const [, lineage, term, offset, changes, voters] =
    /^stamp\.([\da-f]+)\.(\d+)\.(\d+)\.(\d+)\.(\d+)$/.exec(String(text)) ?? [];
  return lineage
    ? { lineage, term: Number(term), offset: Number(offset), changes: Number(changes), voters: Number(voters) }
    : undefined;
}

/** The stamp must be the last word, because the Pod's script counts what follows it in the append-only file. */
export function stampLibrary(stamp: Stamp): string {
  return `#!lua name=lxpod
local function show(text)
  server.register_function{function_name='${STAMP_FUNCTION}', callback=function() return text end, flags={'no-writes', 'allow-stale'}}
end
show('${formatStamp(stamp)}')`;
}
