// A LAN for Pods' network cards: a bridge on the host, and a router with a DHCP server in a network namespace.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { run, scratchDirectory } from './host.ts';

/**
 * Creates the bridge `name`, whose subnet is 198.19.`number`.0/24. DHCP leases .100 to .199, and the host has no address
 * there. With `ipv6`, the router also advertises a prefix. Call `remove` at the end.
 */
export function addDhcpLan({ name = 'lanbr0', number = 1, ipv6 = false } = {}) {
  const address = (host) => `198.19.${number}.${host}`;
  const prefix6 = `fd00:198:19:${number}:`;
  const [router, remote, remote6] = [address(1), `203.0.113.${number}`, `2001:db8::${number}`];
  const leaseFile = join(scratchDirectory(), 'leases');
  const inLan = (...command) => ['netns', 'exec', name, ...command];
  run('ip', 'netns', 'add', name);
  run('ip', 'link', 'add', name, 'up', 'type', 'bridge');
  run('sysctl', '-w', `net.ipv6.conf.${name}.disable_ipv6=1`);
  run('ip', 'link', 'add', `${name}-up`, 'up', 'master', name, 'type', 'veth', 'peer', 'eth0', 'netns', name);
  run('ip', ...inLan('sysctl', '-w', 'net.ipv6.conf.eth0.accept_dad=0'));
  for (const each of [`${router}/24`, `${prefix6}:1/64`]) run('ip', '-n', name, 'address', 'add', each, 'dev', 'eth0');
  for (const each of [remote, remote6]) run('ip', '-n', name, 'address', 'add', each, 'dev', 'lo');
  for (const link of ['lo', 'eth0']) run('ip', '-n', name, 'link', 'set', link, 'up');

  let server;
  const lan = {
    bridge: name,
    router,
    prefix6,
    /** Addresses of a machine behind the router. A command in `run` can bind to them. */
    remote,
    remote6,
    address,
    /** Runs a command on the router, and returns its output. Throws if it fails. */
    run: (...command) => run('ip', ...inLan(...command)),
    leases: () =>
      readFileSync(leaseFile, 'utf8')
        .split('\n')
        .map((line) => line.split(' '))
        .filter((fields) => fields.length === 5)
        .map(([expiry, mac, ip, hostname, clientId]) => ({ expiry: Number(expiry), mac, ip, hostname, clientId })),
    /** `options` are further arguments for dnsmasq. */
    startDhcp(...options) {
      const fixed = ['--keep-in-foreground', '--conf-file=/dev/null', '--pid-file', '--user=root', '--port=0'];
      const dhcp = ['--no-ping', '--dhcp-authoritative', `--dhcp-leasefile=${leaseFile}`];
      const ranges = [`${address(100)},${address(199)},1h`, ...(ipv6 ? [`${prefix6}:,ra-only`] : [])];
      const command = ['dnsmasq', ...fixed, ...dhcp, ...ranges.map((range) => `--dhcp-range=${range}`), ...options];
      server = spawn('ip', inLan(...command), { stdio: 'ignore' });
    },
    async stopDhcp() {
      if (server.kill()) await once(server, 'exit');
    },
    async remove() {
      await lan.stopDhcp();
      for (const link of [`${name}-up`, name]) run('ip', 'link', 'delete', link);
      run('ip', 'netns', 'delete', name);
    },
  };
  lan.startDhcp();
  return lan;
}
