import { Option } from 'commander';
import { ENGINE_KINDS } from '../../runtime/engine/discover.ts';

export function engineOption(): Option {
  return new Option('--engine <name>', 'the engine to use, if both run').choices(ENGINE_KINDS).env('LXPOD_ENGINE');
}
