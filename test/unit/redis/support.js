import { checkInputs } from '../../../src/manifest/check.ts';

export const TARGET = { oneMachine: false, clusterDomain: 'cluster.local' };

export const rec = (spec, metadata) => ({
  apiVersion: 'app.redislabs.com/v1',
  kind: 'RedisEnterpriseCluster',
  metadata: { name: 'cache', ...metadata },
  spec,
});

export const check = (object) => checkInputs([{ file: 'rec.json', text: JSON.stringify(object) }]);

export const hostOf = (ordinal) => `cache-${ordinal}.cache-nodes.default.svc.cluster.local`;

const SERVER = {
  runId: 'run',
  isPrimary: false,
  isLinked: false,
  isLoading: false,
  isHandingOver: false,
  isPromotable: false,
  offset: 1,
  keys: 0,
  minReplicas: 1,
};
export const NOW = 1_000_000;

/** The states of a server. */
export const primary = (more) => ({ ...SERVER, isPrimary: true, currentAt: 1, ...more });
export const replicaOf = (ordinal, more) => ({
  ...SERVER,
  follows: hostOf(ordinal),
  isLinked: true,
  isPromotable: true,
  currentAt: NOW,
  offset: 500,
  ...more,
});
export const orphanOf = (ordinal, more) => replicaOf(ordinal, { isLinked: false, ...more });
export const restarted = (currentAt, more) => ({ ...SERVER, follows: '127.0.0.1', currentAt, ...more });
export const empty = () => restarted(0);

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
      patienceMs: 3000,
      ...opinion,
    };
    const sentinel = server && { id: `id${ordinal}`, primary: names === undefined ? undefined : monitored };
    return { name: `cache-${ordinal}`, host: hostOf(ordinal), server, sentinel };
  });
}

/** Each order as `NODE PROGRAM COMMAND`, with short host names. */
export const spelled = (steps) =>
  steps.flatMap(({ orders }) =>
    orders.map(({ node, program, command }) =>
      [node.name, program, ...command].join(' ').replaceAll(/\.cache-nodes[\w.]+/g, ''),
    ),
  );
