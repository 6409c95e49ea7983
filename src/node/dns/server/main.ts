// The cluster's DNS server. It is a process with a small bundle of its own, so that it answers while no daemon runs.
import { closeSync, readdirSync, statSync } from 'node:fs';
import { isIP, type Server, type Socket } from 'node:net';
import type { SocketAddress } from '../../../base/cluster-network.ts';
import { waitUntil } from '../../../base/concurrency.ts';
import { errorMessage, ignoring } from '../../../base/errors.ts';
import { type ProcessId, signalProcess } from '../../../base/host/process.ts';
import { canonicalIp } from '../../../base/ip.ts';
import { getNameservers } from '../../../runtime/cni/host-dns.ts';
import { findDnsServer, NOBODY, onLine, sendLine, type StartRequest, type StartResult } from './control.ts';
import { Forwarder } from './forwarder.ts';
import { Listeners } from './listeners.ts';
import { Resolver } from './resolver.ts';
import { Zone, type ZoneUpdate } from './zone.ts';

const IPC_FD = 3;
/** How long the previous server may take to free its TCP port, before it is killed. */
const HANDOVER_TIMEOUT_MS = 2000;
/** Long enough for a query that waits for two silent resolvers and then a third. */
const DRAIN_TIMEOUT_MS = 9000;
const RECORD_CHECK_MS = 2000;
const WARNING_INTERVAL_MS = 600_000;

const zone = new Zone();
let daemon: Socket | undefined;
/** The warnings that arose while no daemon was connected. */
const unsent = new Set<string>();
const warnedAt = new Map<string, number>();

process.title = 'lxpod-dns';
const inheritedSockets = sortOutInheritedFiles();
// By default this signal opens the debugger, and every process of the user nobody can send it.
process.on('SIGUSR1', () => {});
process.on('uncaughtExceptionMonitor', (error) => warn(`crashed: ${error.stack}`));
process.once('message', (request: StartRequest, control) => {
  // The callback also runs if the daemon has died meanwhile.
  const report = (result: StartResult, then = (): void => {}): unknown => process.send?.(result, undefined, {}, then);
  start(request, control as Server).then(
    () => report({}),
    (error: unknown) => report({ error: errorMessage(error) }, () => process.exit(1)),
  );
});

async function start(request: StartRequest, control: Server): Promise<void> {
  const { listeners: addresses, predecessor, clusterIps } = request;
  zone.update(request.zone);
  const forwarder = new Forwarder(hostResolversExcept(clusterIps));
  const listeners = new Listeners(new Resolver(zone, forwarder), warn);

  for (const fd of inheritedSockets) await listeners.adoptTcp(fd, addresses);
  // TCP comes first where it can, as only that bind fails if another program has the port.
  if (!predecessor) for (const address of addresses) await listeners.listenTcp(address);
  for (const address of addresses) await listeners.listenUdp(address);
  if (predecessor) await takeOver(listeners, addresses, predecessor);

  control.on('connection', acceptDaemon);
  stopOnRequest(listeners, control, request.runDirectory);
  if (process.getuid?.() !== 0) return;
  process.setgroups?.([]);
  process.setgid?.(NOBODY);
  process.setuid?.(NOBODY);
}

/**
 * Returns the predecessor's sockets, and closes all regular files. LMDB opens the API's store without close-on-exec,
 * and this process must not be able to read the Secrets in it.
 */
function sortOutInheritedFiles(): number[] {
  const sockets = [];
  for (const fd of readdirSync('/proc/self/fd').map(Number)) {
    const file = statSync(`/proc/self/fd/${fd}`, { throwIfNoEntry: false });
    if (file?.isFile()) closeSync(fd);
    else if (file?.isSocket() && fd > IPC_FD) sockets.push(fd);
  }
  return sockets;
}

/** Where the kernel forbids copying a socket, as with `kernel.yama.ptrace_scope=3`, the predecessor must close it first. */
async function takeOver(listeners: Listeners, addresses: readonly SocketAddress[], old: ProcessId): Promise<void> {
  signalProcess(old, 'SIGTERM');
  for (const address of addresses) {
    const listen = (): Promise<true> => listeners.listenTcp(address).then(() => true);
    if (await waitUntil(() => listen().catch(ignoring('EADDRINUSE')), HANDOVER_TIMEOUT_MS)) continue;
    signalProcess(old, 'SIGKILL');
    await listen();
  }
}

/** Stops on SIGTERM, or if the record doesn't name this process: nothing could find it then, and it would keep the port. */
function stopOnRequest(listeners: Listeners, control: Server, runDirectory: string): void {
  const stop = (): void => {
    clearInterval(timer);
    control.close();
    daemon?.destroy();
    void listeners.drain(DRAIN_TIMEOUT_MS).then(() => process.exit(0));
  };
  // The daemon closes the IPC channel once it has written the record.
  const isLost = (): boolean => !process.connected && findDnsServer(runDirectory)?.pid !== process.pid;
  const timer = setInterval(() => isLost() && stop(), RECORD_CHECK_MS);
  process.on('SIGTERM', stop);
}

function acceptDaemon(socket: Socket): void {
  daemon?.destroy();
  daemon = socket;
  for (const message of unsent) sendLine(socket, { type: 'warning', message });
  unsent.clear();
  onLine(socket, (line) => {
    zone.update(JSON.parse(line) as ZoneUpdate);
    sendLine(socket, { type: 'updated' });
  });
}

/** Sends a warning to the daemon's log, unless the same one was sent a short while ago. */
function warn(problem: unknown): void {
  const message = errorMessage(problem);
  if (performance.now() - (warnedAt.get(message) ?? -Infinity) < WARNING_INTERVAL_MS) return;
  warnedAt.set(message, performance.now());
  if (daemon?.writable) sendLine(daemon, { type: 'warning', message });
  else unsent.add(message);
}

/** The first reading is done at once, while this process may still be root. If a later one fails, the last result stays. */
function hostResolversExcept(own: readonly string[]): () => SocketAddress[] {
  let servers: SocketAddress[] = [];
  const read = (): SocketAddress[] => {
    try {
      const addresses = getNameservers().filter((each) => isIP(each) && !own.includes(canonicalIp(each)));
      servers = addresses.map((address) => ({ address, port: 53 }));
      if (servers.length === 0) warn('no outside name resolves, as /etc/resolv.conf names no other server');
    } catch (error) {
      warn(`the user nobody cannot follow changes of the host's resolvers: ${errorMessage(error)}`);
    }
    return servers;
  };
  read();
  return read;
}
