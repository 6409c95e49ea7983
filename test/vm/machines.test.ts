// What machines need of systemd, cgroup v2 and AppArmor: a card's DHCP client, the engine's own commands, and a root
// that is kept through a reboot of the host. The tests share one machine, and run in order.
import { afterAll, beforeAll, expect, test } from 'vitest';
import { IDLE, pod, shell } from '../e2e/support/pods.ts';
import { lxpodIn } from './lxpod.ts';
import { VirtualMachine } from './machine.ts';

const vm = new VirtualMachine();
beforeAll(() => vm.setUp());
afterAll(() => vm.close());

const { apply, read, ready } = lxpodIn(vm);
const conditions = async () => JSON.parse(await read('pods/nas')).status.conditions;
const condition = async (type) => (await conditions()).find((each) => each.type === type);
const SLOWLY = { timeout: 600_000, interval: 3000 };
let instance, card;
const boots = () => vm.run(`${vm.client} exec ${instance} -- sh -c 'wc -l </root/boots; wc -l </v/boots' </dev/null`);

function nas(annotations) {
  const script = `trap exit TERM; echo boot | tee -a /root/boots >>/v/boots; ${IDLE}`;
  const system = shell(script, { image: 'local/debian', volumeMounts: [{ name: 'v', mountPath: '/v' }] });
  const spec = { restartPolicy: 'Always', terminationGracePeriodSeconds: 1, volumes: [{ name: 'v', emptyDir: {} }] };
  const metadata = { name: 'nas', annotations: { 'lxpod.io/profiles': 'lan', ...annotations } };
  return { ...pod('nas', system, spec), metadata };
}

test('a card gets its lease, on a root that is an overlay', async () => {
  await vm.run(`
    ${vm.client} network create lan0 ipv4.address=10.77.0.1/24 ipv6.address=none </dev/null
    ${vm.client} profile create lan </dev/null
    ${vm.client} profile device add lan eth0 nic network=lan0
    ${vm.client} profile set lan user.lxpod.allow=default/nas`);
  await apply(nas());
  await ready('nas');
  await expect.poll(() => condition('lxpod.io/InterfacesReady'), SLOWLY).toMatchObject({ status: 'True' });
  card = (await condition('lxpod.io/InterfacesReady')).message;
  instance = await vm.run(`${vm.client} list -f csv -c n ^nas-`);
  const [address] = /10\.77\.0\.\d+/.exec(card);
  expect(await vm.run(`${vm.client} list -f csv -c 4 ${instance}`)).toContain(`${address} (eth0)`);
  expect(await vm.run(`${vm.client} exec ${instance} -- findmnt -no FSTYPE / </dev/null`)).toBe('overlay');
});

test('the engine’s restart keeps its root and its volume, and a pause makes it unready', async () => {
  await vm.run(`${vm.client} restart --force ${instance}`);
  await expect.poll(boots, SLOWLY).toBe('2\n2');
  await ready('nas');
  await vm.run(`${vm.client} pause ${instance}`);
  await expect.poll(() => condition('Ready'), SLOWLY).toMatchObject({ status: 'False' });
  await vm.run(`${vm.client} start ${instance}`);
  await ready('nas');
});

test('kept while it runs, it has its files and its address after a reboot of the host', async () => {
  await apply(nas({ 'lxpod.io/keep-root': 'true' }));
  await expect.poll(() => read('events'), SLOWLY).toContain('RootKept');
  await vm.reboot();
  await expect.poll(boots, SLOWLY).toBe('3\n3');
  await expect
    .poll(() => condition('lxpod.io/InterfacesReady'), SLOWLY)
    .toMatchObject({ status: 'True', message: card });
});
