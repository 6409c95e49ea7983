// The orders that change a server's role, and that stamp its data.
import { DETACHED_ADDRESS, SERVER_PORT } from '../names.ts';
import { type ReachableNode, type Command, type ValkeyNode, type Step, toServer } from '../valkey/node.ts';
import { stampLibrary } from '../valkey/stamp.ts';
import type { Leadership } from './leadership.ts';

export function follow(node: ValkeyNode, primary: ValkeyNode): Step {
  return { requests: [toServer(node, 'REPLICAOF', primary.host, SERVER_PORT)] };
}

/** The server keeps its data and its offset, and neither takes nor confirms another write. */
export function detach(node: ReachableNode): Step {
  const abort = node.server.isFailingOver ? [toServer(node, 'FAILOVER', 'ABORT')] : [];
  return { requests: [...abort, toServer(node, 'REPLICAOF', ...DETACHED_ADDRESS)] };
}

/** Clients that have stayed connected since an earlier term go, as their WAIT would count offsets of that term. */
export function promote(node: ReachableNode, record: Leadership): Step {
  return pipelined(node, [
    ['CLIENT', 'KILL', 'TYPE', 'normal'],
    ['REPLICAOF', 'NO', 'ONE'],
    ...stampCommands(node, record),
  ]);
}

export function writeStamp(node: ReachableNode, record: Leadership): Step {
  return pipelined(node, stampCommands(node, record));
}

/** Lifts the limits that would refuse the stamp, for that one command. */
function stampCommands({ server }: ReachableNode, { lineage, term, voters }: Leadership): Command[] {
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

function pipelined(node: ValkeyNode, [command = [], ...pipeline]: readonly Command[]): Step {
  return { requests: [{ node, program: 'server', command, pipeline }] };
}
