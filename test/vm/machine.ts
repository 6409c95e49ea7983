// A throwaway QEMU virtual machine on the disk that ./install builds. It has no network card, and its writes are
// discarded. Commands reach it through QEMU's guest agent.
import { spawn } from 'node:child_process';
import { randomInt } from 'node:crypto';
import { once } from 'node:events';
import { mkdirSync, mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { connect } from 'node:net';
import { tmpdir } from 'node:os';
import { createInterface } from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';
import { TEST_CACHE } from '../support/prerequisites.ts';

const IMAGE = `${TEST_CACHE}/vm`;
const ENGINE_UNITS = {
  incus: ['incus.service', 'incus.socket', 'incus-startup.service'],
  lxd: ['lxd.service', 'lxd.socket', 'lxd-containers.service'],
};

export class VirtualMachine {
  #directory = mkdtempSync(`${tmpdir()}/lxpod-vm-`);
  /** The guest sees the files of this directory in /mnt. */
  share = `${this.#directory}/share`;
  #qemu;
  #exited;

  /** Powers the machine on, with only this engine enabled. */
  constructor(engine) {
    mkdirSync(this.share);
    const masked = Object.entries(ENGINE_UNITS).flatMap(([name, units]) => (name === engine ? [] : units));
    const kernelOptions = [
      'root=/dev/vda rw console=ttyS0 quiet mitigations=off systemd.mount-extra=share:/mnt:9p:ro,msize=512000',
      ...masked.map((unit) => `systemd.mask=${unit}`),
    ];
    const options = [
      // Emulation works on every host, whereas nested KVM often does not.
      ['-accel', process.env.VM_ACCEL ?? 'tcg', '-cpu', 'Nehalem', '-m', '3G'],
      ['-nodefaults', '-nic', 'none', '-display', 'none', '-serial', 'file:console', '-device', 'virtio-rng'],
      ['-kernel', `${IMAGE}/kernel`, '-initrd', `${IMAGE}/initrd`, '-append', kernelOptions.join(' ')],
      ['-drive', `if=virtio,format=raw,cache=unsafe,snapshot=on,file=${IMAGE}/disk`],
      ['-virtfs', 'local,path=share,mount_tag=share,security_model=none,readonly=on'],
      ['-chardev', 'socket,id=agent,path=agent,server=on,wait=off', '-device', 'virtio-serial'],
      ['-device', 'virtserialport,chardev=agent,name=org.qemu.guest_agent.0'],
    ];
    const command = ['--pdeathsig=KILL', 'qemu-system-x86_64', ...options.flat()];
    this.#qemu = spawn('setpriv', command, { cwd: this.#directory, stdio: ['ignore', 'ignore', 'inherit'] });
    this.#exited = once(this.#qemu, 'exit');
  }

  /** Runs a Bash script as root, and returns its output without the last newline. It throws if the script fails. */
  async run(script, input = '') {
    const { pid } = await this.#call('guest-exec', {
      path: '/bin/bash',
      arg: ['-euo', 'pipefail', '-c', script],
      env: ['PATH=/usr/sbin:/usr/bin', 'HOME=/root'],
      'input-data': Buffer.from(input).toString('base64'),
      'capture-output': true,
    });
    for (; ; await sleep(500)) {
      const status = await this.#call('guest-exec-status', { pid });
      if (!status.exited) continue;
      const [stdout, stderr] = ['out-data', 'err-data'].map((key) =>
        Buffer.from(status[key] ?? '', 'base64').toString(),
      );
      if (status.exitcode !== 0) throw new Error(`${script}\nfailed in the virtual machine:\n${stdout}${stderr}`);
      return stdout.trimEnd();
    }
  }

  /** Waits until systemd has finished starting the machine. */
  async booted() {
    await this.run('systemctl is-system-running --wait || [ "$(systemctl is-system-running)" = degraded ]');
  }

  async reboot() {
    const bootId = () => this.run('cat /proc/sys/kernel/random/boot_id');
    const before = await bootId();
    await this.run('systemd-run --quiet --on-active=2 systemctl reboot');
    while ((await bootId().catch(() => before)) === before && this.#qemu.exitCode === null) await sleep(5000);
    await this.booted();
  }

  async close() {
    this.#qemu.kill();
    await this.#exited;
    rmSync(this.#directory, { recursive: true });
  }

  /** Calls the guest agent, and waits for it if the machine is still booting. */
  async #call(execute, args) {
    for (; this.#qemu.exitCode === null; await sleep(1000)) {
      const socket = connect(`${this.#directory}/agent`).setTimeout(30_000, () => socket.end());
      const replies = createInterface({ input: socket }).on('error', () => replies.close());
      const send = (request) => socket.write(`${JSON.stringify(request)}\n`);
      // The agent may still answer an earlier connection, so the request is sent only after a fresh handshake.
      const id = randomInt(2 ** 31);
      send({ execute: 'guest-sync', arguments: { id } });
      let isSent = false;
      try {
        for await (const line of replies) {
          const reply = JSON.parse(line);
          if (isSent && reply.error) throw new Error(`${execute}: ${reply.error.desc}`);
          if (isSent) return reply.return;
          if ((isSent = reply.return === id)) send({ execute, arguments: args });
        }
      } catch (error) {
        if (isSent) throw error;
      } finally {
        socket.destroy();
      }
    }
    throw new Error(`QEMU has exited. The console said:\n${readFileSync(`${this.#directory}/console`, 'utf8')}`);
  }
}
