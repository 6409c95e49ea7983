import { homedir } from 'node:os';
import { join, resolve } from 'node:path';
import { quote } from '../../../addons/terraform/hcl.ts';
import { installProvider, PROVIDER_SOURCE } from '../../../addons/terraform/install.ts';
import { LxpodError } from '../../../base/errors.ts';
import { printLine, printNotice } from '../../cli/messages.ts';

const REQUIREMENT = `terraform {
  required_providers {
    kubernetes = {
      source = "${PROVIDER_SOURCE}"
    }
  }
}`;

const mirrorSetting = (directory: string): string => `provider_installation {
  filesystem_mirror {
    path    = ${quote(directory)}
    include = ["${PROVIDER_SOURCE}"]
  }
  direct {
    exclude = ["${PROVIDER_SOURCE}"]
  }
}`;

export async function install({ dir }: { dir?: string }): Promise<void> {
  if (dir === '') throw new LxpodError('usage', '--dir names no directory');
  const defaultMirror = join(homedir(), '.terraform.d', 'plugins');
  const mirror = resolve(dir ?? defaultMirror);
  printNotice(`Installed ${await installProvider(mirror)}`);
  if (mirror !== defaultMirror) {
    printNotice(
      `Give that mirror to \`init\` with -plugin-dir, or put this in ~/.tofurc or ~/.terraformrc:\n\n${mirrorSetting(mirror)}\n`,
    );
  }
  printNotice('Put this in your configuration:\n');
  printLine(REQUIREMENT);
}
