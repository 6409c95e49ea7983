// Another machine on the host's LAN: the network namespace `lan`.
import { run } from './host.ts';

/** The two ends of the link. */
export const [HOST, LAN] = ['198.18.7.1', '198.18.7.2'];
export const [HOST6, LAN6] = ['fd00:198:18::1', 'fd00:198:18::2'];

export function addLan() {
  run('ip', 'netns', 'add', 'lan');
  run('ip', 'link', 'add', 'lan', 'up', 'type', 'veth', 'peer', 'eth0', 'netns', 'lan');
  run('ip', 'address', 'add', `${HOST}/30`, 'dev', 'lan');
  run('ip', '-n', 'lan', 'address', 'add', `${LAN}/30`, 'dev', 'eth0');
  run('ip', 'address', 'add', `${HOST6}/64`, 'dev', 'lan', 'nodad');
  run('ip', '-n', 'lan', 'address', 'add', `${LAN6}/64`, 'dev', 'eth0', 'nodad');
  run('ip', '-n', 'lan', 'link', 'set', 'eth0', 'up');
}

export function removeLan() {
  run('ip', 'link', 'delete', 'lan');
  run('ip', 'netns', 'delete', 'lan');
}
