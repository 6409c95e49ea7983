// The address of the external TLS endpoint. The daemon records it in a file for `lxpod kubeconfig`.
import { join } from 'node:path';
import type { Paths } from '../../base/host/paths.ts';
import type { HostPort } from '../../base/net.ts';
import { readRecord, writeRecord } from '../../base/state/record.ts';

interface RecordedAddress extends HostPort {
  /** True if the default port was in use. The port then changes when the daemon restarts. */
  readonly isStandIn: boolean;
}

/** The port avoids those of kube-apiserver, k3s, MicroK8s, LXD and Incus, and the range of node ports. */
export const DEFAULT_ADDRESS: HostPort = { host: '127.0.0.1', port: 26443 };

const FORMAT = 1;

export function addressFile(paths: Paths): string {
  return join(paths.run, 'api-address.json');
}

export function recordAddress(paths: Paths, address: RecordedAddress): Promise<void> {
  return writeRecord(addressFile(paths), FORMAT, address);
}

export function readRecordedAddress(paths: Paths): Promise<RecordedAddress | undefined> {
  return readRecord(addressFile(paths), FORMAT);
}
