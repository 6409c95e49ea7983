import { type Command, InvalidArgumentError, Option } from 'commander';
import type { OperatorFlags } from './operator.ts';
import type { PrintFlags, RenderFlags } from './print.ts';

const CRD_HELP = `
The local API serves the kind without it.

Examples:
  lxpod redis crd | kubectl apply -f -`;

const RENDER_HELP = `
The operator adds the password, and the Secrets that the nodes use among themselves.

Examples:
  lxpod redis render cache.yaml
  lxpod redis render --one-machine -o json cache.yaml`;

const OPERATOR_HELP = `
It works on the cluster that --kubeconfig or KUBECONFIG names, or else on the one whose Pod it is, or else on the local
API. It must be able to reach the Pods' addresses. \`lxpod serve\` has an operator built in, which makes way for this one.

Examples:
  lxpod redis operator --kubeconfig ~/.kube/config -n data
  KUBECONFIG=/etc/kubernetes/admin.conf lxpod redis operator --one-machine`;

const dnsName =
  (what: string, pattern: RegExp) =>
  (text: string): string => {
    if (text.length <= 63 && pattern.test(text)) return text;
    throw new InvalidArgumentError(`It must be ${what}, in lower case.`);
  };
const namespace = dnsName('the name of a namespace', /^[a-z\d]([a-z\d-]*[a-z\d])?$/);
const domain = dnsName('a domain such as cluster.local', /^[a-z\d-]+(\.[a-z\d-]+)*$/);

const outputOption = (): Option =>
  new Option('-o, --output <format>', 'how to print it').choices(['yaml', 'json']).default('yaml');

function withTarget(command: Command): Command {
  return command
    .option('--one-machine', 'fit all nodes on one small machine: no default anti-affinity, and small default requests')
    .option('--cluster-domain <domain>', "the domain of the cluster's DNS", domain, 'cluster.local');
}

export function register(program: Command): void {
  const redis = program.command('redis').description('run RedisEnterpriseCluster manifests on Valkey');

  redis
    .command('crd')
    .description('print the CustomResourceDefinition, for a cluster')
    .addOption(outputOption())
    .addHelpText('after', CRD_HELP)
    .action(async (flags: PrintFlags) => (await import('./print.ts')).printDefinition(flags));

  withTarget(redis.command('render'))
    .description('print the objects that the operator makes for a manifest')
    .argument('<path...>', 'files, directories, or - for standard input; other kinds in them are passed over')
    .option('-n, --namespace <name>', 'the namespace of a manifest that names none (default: "default")', namespace)
    .addOption(outputOption())
    .addHelpText('after', RENDER_HELP)
    .action(async (paths: string[], flags: RenderFlags) => (await import('./print.ts')).printObjects(paths, flags));

  withTarget(redis.command('operator'))
    .description('run the operator until it is signalled')
    .option('-n, --namespace <name>', 'the only namespace to work on (default: all)', namespace)
    .option('--kubeconfig <file>', 'the kubeconfig to use')
    .option('--context <name>', "the kubeconfig's context")
    .addOption(new Option('--log-format <format>', 'of the log on stderr').choices(['json', 'pretty']).default('json'))
    .addHelpText('after', OPERATOR_HELP)
    .action(async (flags: OperatorFlags) => (await import('./operator.ts')).runOperator(flags));
}
