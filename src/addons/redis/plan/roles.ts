// The orders that change a server's role, and that stamp its data.
import { NOBODY, SERVER_PORT } from '../names.ts';
import { type Answering, type Command, type Node, type Step, toServer } from '../valkey/node.ts';
import { stampLibrary } from '../valkey/stamp.ts';
import type { Leadership } from './leadership.ts';

export function follow(node: Node, primary: Node): Step {
  return { orders: [toServer(node, 'REPLICAOF', primary.host, SERVER_PORT)] };
}

/** The server keeps its data and its offset, and neither takes nor confirms another write. */
export function detach(node: Answering): Step {
  const abort = node.server.isHandingOver ? [toServer(node, 'FAILOVER', 'ABORT')] : [];
  return { orders: [...abort, toServer(node, 'REPLICAOF', ...NOBODY)] };
}

/** Clients that have stayed connected since an earlier term go, as their WAIT would count offsets of that term. */
export function promote(node: Answering, record: Leadership): Step {
  return together(node, [['CLIENT', 'KILL', 'TYPE', 'normal'], ['REPLICAOF', 'NO', 'ONE'], ...stamping(node, record)]);
}

export function stamp(node: Answering, record: Leadership): Step {
  return together(node, stamping(node, record));
}

/** Lifts the limits that would refuse the stamp, for that one command. */
function stamping({ server }: Answering, { lineage, term, voters }: Leadership): Command[] {
  const isFirst = server.stamp?.lineage !== lineage || server.stamp.term !== term;
  const limits = Object.entries({
    ...(isFirst && { 'min-replicas-to-write': server.minReplicas }),
    ...((isFirst || server.isFull) && { maxmemory: server.maxMemory }),
  });
  const library = stampLibrary({ lineage, term, offset: server.offset, changes: server.changes, voters });
  const load = ['FUNCTION', 'LOAD', 'REPLACE', library];
  if (limits.length === 0) return [load];
  return [['CONFIG', 'SET', ...limits.flatMap(([name]) => [name, 0])], load, ['CONFIG', 'SET', ...limits.flat()]];
}

function together(node: Node, [command = [], ...more]: readonly Command[]): Step {
  return { orders: [{ node, program: 'server', command, more }] };
}
