import { ADDON_KINDS } from '../../src/cmd/cli/addon-kinds.ts';
import { checkInputs } from '../../src/kube/manifest/check.ts';

export const TARGET = { oneMachine: false, clusterDomain: 'cluster.local' };

export const rec = (spec, metadata) => ({
  apiVersion: 'app.redislabs.com/v1',
  kind: 'RedisEnterpriseCluster',
  metadata: { name: 'cache', ...metadata },
  spec,
});

export const check = (object) =>
  checkInputs([{ file: 'rec.json', text: JSON.stringify(object) }], { addonKinds: ADDON_KINDS });

export const hostOf = (ordinal) => `cache-${ordinal}.cache-nodes.default.svc.cluster.local`;

const SERVER = {
  runId: 'run',
  isPrimary: false,
  isLinked: false,
  secondsSinceContact: 0,
  replicas: [],
  keys: 0,
  minReplicas: 1,
};

export const stampAt = (term, offset, lineage = 'abc') => ({ lineage, term, offset, changes: 0, voters: 3 });

/** The states of a server. */
const LIVE = { ...SERVER, isLive: true, history: { id: 'first' }, offset: 500, stamp: stampAt(1, 400), changes: 1 };
export const primary = (more) => ({ ...LIVE, isPrimary: true, maxMemory: '99', ...more });
export const replicaOf = (ordinal, more) => ({ ...LIVE, follows: hostOf(ordinal), isLinked: true, ...more });
export const orphanOf = (ordinal, more) => replicaOf(ordinal, { isLinked: false, ...more });
export const detached = (more) => ({ ...LIVE, follows: '127.0.0.1', maxMemory: '99', ...more });
export const restarted = (stamp, more) => ({
  ...SERVER,
  runId: 'again',
  follows: '127.0.0.1',
  offset: 0,
  hasCompleteFiles: true,
  stamp,
  ...more,
});
export const empty = () => restarted();

/** A node for each server, or an absent one for `undefined`. `opinions` is one for all Sentinels, or a list. */
export function nodesOf(servers, opinions) {
  return servers.map((server, ordinal) => {
    const { names, ...opinion } = (Array.isArray(opinions) ? opinions[ordinal] : opinions) ?? {};
    const others = servers.length - 1;
    const monitored = {
      host: hostOf(names),
      epoch: 1,
      runId: 'run',
      replicas: others,
      otherSentinels: others,
      quorum: 2,
      timeoutMs: 3000,
      ...opinion,
    };
    const sentinel = server && { id: `id${ordinal}`, primary: names === undefined ? undefined : monitored };
    return { name: `cache-${ordinal}`, host: hostOf(ordinal), server, sentinel };
  });
}

/** Formats each request as `NODE PROGRAM COMMAND`, with short host names. */
export const spelled = (steps) =>
  steps.flatMap(({ requests }) =>
    requests.flatMap(({ node, program, command, pipeline = [] }) =>
      [command, ...pipeline].map((words) =>
        [node.name, program, ...words]
          .join(' ')
          .replaceAll(/\.cache-nodes[\w.]+/g, '')
          .replace(/#!lua[^]*'(stamp.*)'\)/, '$1'),
      ),
    ),
  );
