import { hostname } from 'node:os';
import { LeaderElector } from '../../../addons/redis/leader-election.ts';
import { startOperator } from '../../../addons/redis/operator.ts';
import { LxpodError } from '../../../base/errors.ts';
import { pathsFromEnv } from '../../../base/host/paths.ts';
import { VERSION } from '../../../base/version.ts';
import { Client } from '../../../client/client.ts';
import { findCluster, type FindClusterOptions } from '../../../client/cluster/find.ts';
import { Manager } from '../../../client/controller/manager.ts';
import { hasReason } from '../../../client/status-error.ts';
import { apiSocket, unixTransport } from '../../../client/transport.ts';
import { type LogOptions, openLog, warningsTo } from '../../daemon/log.ts';

export interface OperatorFlags extends FindClusterOptions {
  readonly oneMachine?: boolean;
  readonly clusterDomain: string;
  readonly namespace?: string;
  readonly logFormat: LogOptions['format'];
}

export async function runOperator(flags: OperatorFlags): Promise<void> {
  const { namespace, clusterDomain } = flags;
  const log = openLog({ level: 'info', format: flags.logFormat, target: 2 });

  const transport = (await findCluster(flags))?.transport ?? unixTransport(apiSocket(pathsFromEnv()));
  const client = new Client(transport, { name: 'lxpod-redis-operator' });
  const manager = new Manager(client, warningsTo(log), namespace);
  let elector: LeaderElector | undefined;
  try {
    const { gitVersion } = await client.json<{ gitVersion: string }>({ path: '/version' });
    const isLocal = gitVersion.includes('+lxpod');
    const target = { oneMachine: flags.oneMachine ?? isLocal, clusterDomain };
    // In a Pod, the identity survives a restart of the container, which then need not wait for its own Lease.
    elector = new LeaderElector(client, `${hostname()}_${process.pid}`, { hasBuiltInOperator: isLocal });
    await startOperator(manager, { target, isLeader: elector.isLeader.bind(elector), namespace });
    const signalled = new Promise<string>((resolve) => process.once('SIGTERM', resolve).once('SIGINT', resolve));
    log.info({ server: client.transport.address, namespace, ...target, version: VERSION }, 'the operator is running');
    log.info({ signal: await signalled }, 'stopping; the clusters run on');
  } catch (cause) {
    if (!hasReason(cause, 'NotFound')) throw cause;
    const hint = 'Define the kind with: lxpod redis crd | kubectl apply -f -';
    throw new LxpodError('not-found', 'the cluster has no RedisEnterpriseCluster kind', { hint, cause });
  } finally {
    await manager.close();
    await elector?.release();
    client.close();
  }
}
