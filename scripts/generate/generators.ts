// Every generated file of the project, by the name of its generator. A generator returns the text of each of its files,
// keyed by its path in the checkout. `npm run generate` writes them, and the tests fail if one is out of date.
import { podSpecTable } from '../../test/kubelet/podspec-table.ts';
import { generateChart } from './chart.ts';
import { generateGrpc } from './grpc.ts';
import { generateNoEffect } from './no-effect.ts';
import { generateProtobuf } from './protobuf.ts';
import { generateSchema } from './schema.ts';
import { generateSyscalls } from './syscalls.ts';

export const GENERATORS = {
  chart: generateChart,
  grpc: generateGrpc,
  'no-effect': generateNoEffect,
  podspec: () => ({ 'docs/reference/podspec.gen.md': podSpecTable() }),
  syscalls: generateSyscalls,
  schema: generateSchema,
  protobuf: generateProtobuf,
};
