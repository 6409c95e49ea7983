// Sends and answers TCP and UDP probes in the network namespace that it runs in. Its arguments are the ports to listen on.
//
// It reads `ID PROTOCOL ADDRESS PORT` to send a probe, and `stop` to abandon the open ones. It prints `received ID PEER`
// when a probe arrives, `answered ID` when one of its own comes back, and `idle` at the start and after each `stop`.
import { createSocket } from 'node:dgram';
import { once } from 'node:events';
import { connect, createServer, isIPv6 } from 'node:net';
import { createInterface } from 'node:readline';
import dns from 'dns-packet';

const DNS_QUERY = dns.encode({
  type: 'query',
  questions: [{ type: 'A', name: 'kubernetes.default.svc.cluster.local' }],
});

const ignore = () => {};
const report = (id, peer) => console.log(`received ${id} ${peer.replace('::ffff:', '')}`);
const open = new Set();
let sent = 0;

async function listen(port) {
  const tcp = createServer((socket) => {
    const peer = socket.remoteAddress ?? '';
    socket.on('error', ignore).once('data', (id) => {
      report(id, peer);
      socket.write(id);
    });
  });
  await once(tcp.listen({ port, backlog: 4096 }), 'listening');
  // An answer must come from the address that the probe went to, so each address has a socket.
  for (const address of process.env.ADDRESSES.split(',')) {
    const udp = createSocket(isIPv6(address) ? 'udp6' : 'udp4', (id, peer) => {
      report(id, peer.address);
      udp.send(id, peer.port, peer.address, ignore);
    });
    await once(udp.bind(port, address), 'listening');
  }
}

function send(id, protocol, address, port) {
  const answered = () => console.log(`answered ${id}`);
  if (protocol === 'TCP') {
    const socket = connect(port, address).on('error', ignore).once('data', answered);
    socket.write(id);
    // A reset leaves nothing in TIME_WAIT.
    return () => (socket.connecting || socket.destroyed ? socket.destroy() : socket.resetAndDestroy());
  }
  const socket = createSocket(isIPv6(address) ? 'udp6' : 'udp4', answered).on('error', ignore);
  // A source port that an earlier probe used would pass as that probe's established flow.
  socket.bind(2000 + (sent++ % 28_000), () => socket.send(port === 53 ? DNS_QUERY : id, port, address, ignore));
  return () => socket.close();
}

for (const port of process.argv.slice(2)) await listen(Number(port));
console.log('idle');
for await (const line of createInterface(process.stdin)) {
  const [id, protocol, address, port] = line.split(' ');
  if (line === 'stop') {
    for (const close of open) close();
    open.clear();
    setImmediate(() => console.log('idle'));
  } else open.add(send(id, protocol, address, Number(port)));
}
process.exit();
