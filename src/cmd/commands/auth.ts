import type { Command } from 'commander';
import { ignoring, LxpodError } from '../../base/errors.ts';
import { Client } from '../../client/client.ts';
import type { AccessReview, PolicyRule, RulesReview } from '../../kube/types/auth.ts';
import { addApiCommand, collect } from '../cli/flags.ts';
import { printLine, printWarning } from '../cli/messages.ts';
import { printTable } from '../cli/printers/tab-writer.ts';
import { type BuilderFlags, namespaceOf } from '../cli/resource/builder.ts';
import { withApi } from '../cli/resource/connect.ts';
import type { RestMapper } from '../../client/rest-mapper.ts';

const EXAMPLES = [
  'list pods --as system:serviceaccount:default:web',
  'create pods --subresource exec -n shop --as ann --as-group staff',
  '--list --as system:serviceaccount:traefik:traefik',
];

export function register(program: Command): void {
  const auth = addApiCommand(program, 'auth', [`can-i ${EXAMPLES[0]}`]);
  auth.description('Inspect the permissions that roles grant.');
  const canICommand: Command = addApiCommand(auth, 'can-i', EXAMPLES)
    .description('Say whether an action is allowed, and exit with 1 if not. Without --as, the answer is for root.')
    .argument('[verb]', 'such as get, list, create or *')
    .argument('[what]', 'TYPE, TYPE/NAME, or a path such as /healthz')
    .option('--as <user>', 'a user, or system:serviceaccount:NAMESPACE:NAME')
    .option('--as-group <group>', "one of that user's groups (repeatable)", collect)
    .option('--subresource <name>', 'such as log, exec or scale')
    .option('-A, --all-namespaces', 'ask whether it is allowed in every namespace')
    .option('--list', 'list everything that is allowed in the namespace')
    .option('-q, --quiet', 'print nothing')
    // `-n` may stand before `can-i`, so the parent's options count too.
    .action((verb?: string, what?: string) => canI(verb, what, canICommand.optsWithGlobals()));
}

interface CanIFlags extends BuilderFlags {
  readonly as?: string;
  readonly asGroup?: readonly string[];
  readonly subresource?: string;
  readonly list?: boolean;
  readonly quiet?: boolean;
}

const REVIEWS = '/apis/authorization.k8s.io/v1';

async function canI(verb: string | undefined, what: string | undefined, flags: CanIFlags): Promise<void> {
  if (flags.list ? verb || flags.subresource || flags.allNamespaces || flags.quiet : !verb || !what) {
    throw new LxpodError('usage', 'give either a verb and a type, or --list with no more than a namespace and a user');
  }
  if (flags.subresource && what?.startsWith('/')) throw new LxpodError('usage', 'a path has no subresource');
  const headers = impersonationHeaders(flags);
  await withApi(async ({ client: own, discovery }) => {
    const client = new Client({ ...own.transport, headers: () => headers });
    try {
      if (verb && what) await printAccessReview(client, await toSpec(discovery, verb, what, flags), flags);
      else await printRulesReview(client, flags);
    } finally {
      client.close();
    }
  });
}

function impersonationHeaders({ as, asGroup = [] }: CanIFlags): Record<string, string | string[]> {
  if (as === undefined && asGroup.length === 0) return {};
  // An empty name, as from an unset shell variable, would otherwise get the answer for root.
  if (!as) throw new LxpodError('usage', 'name the user with --as');
  if (/\p{Cc}/u.test([as, ...asGroup].join())) throw new LxpodError('usage', 'a name cannot hold a control character');
  // Node.js writes headers as Latin-1, so this makes it send the UTF-8 bytes.
  const bytes = (name: string): string => Buffer.from(name).toString('latin1');
  return { 'Impersonate-User': bytes(as), 'Impersonate-Group': asGroup.map(bytes) };
}

async function toSpec(mapper: RestMapper, verb: string, what: string, flags: CanIFlags): Promise<AccessReview['spec']> {
  if (what.startsWith('/')) return { nonResourceAttributes: { verb, path: what } };
  const [, word = '', name] = /^([^/]*)(?:\/(.*))?$/s.exec(what) ?? [];
  const [type, ...others] = word === '*' ? [] : ((await mapper.resolve(word).catch(ignoring('not-found'))) ?? []);
  if (others.length > 0) throw new LxpodError('usage', `"${word}" stands for several types; name one`);
  // An RBAC rule may name a resource that the server doesn't serve, such as `users`.
  if (!type && !['*', 'users', 'groups'].includes(word))
    printWarning(`the server doesn't have a resource type "${word}"`);
  const [resource, ...domain] = word.split('.');
  return {
    resourceAttributes: {
      verb,
      group: type ? type.apiVersion.replace(/\/?[^/]*$/, '') : domain.join('.'),
      resource: type?.plural ?? resource,
      subresource: flags.subresource,
      namespace: flags.allNamespaces || type?.namespaced === false ? undefined : namespaceOf(flags),
      name,
    },
  };
}

async function printAccessReview(client: Client, spec: AccessReview['spec'], { quiet }: CanIFlags): Promise<void> {
  const request = { method: 'POST', path: `${REVIEWS}/selfsubjectaccessreviews`, body: { spec } } as const;
  const { allowed, reason } = (await client.json<Required<AccessReview>>(request)).status;
  if (!allowed) process.exitCode = 1;
  if (!quiet) printLine(allowed ? 'yes' : `no${reason ? ` - ${reason}` : ''}`);
}

async function printRulesReview(client: Client, flags: CanIFlags): Promise<void> {
  const body: RulesReview = { spec: { namespace: namespaceOf(flags) } };
  const request = { method: 'POST', path: `${REVIEWS}/selfsubjectrulesreviews`, body } as const;
  const { status } = await client.json<Required<RulesReview>>(request);
  if (status.evaluationError) printWarning(`the list may be incomplete: ${status.evaluationError}`);
  const rows = new Map<string, { cells: string[]; verbs: Set<string> }>();
  for (const rule of [...status.resourceRules, ...status.nonResourceRules]) {
    for (const cells of ruleCells(rule)) {
      const key = cells.join('\n');
      rows.set(key, { cells, verbs: new Set([...(rows.get(key)?.verbs ?? []), ...rule.verbs]) });
    }
  }
  const lines = [...rows.values()].map(({ cells, verbs }) => [...cells, formatList([...verbs])]);
  printTable([['Resources', 'Non-Resource URLs', 'Resource Names', 'Verbs'], ...lines]);
}

/** The rows for one rule, without their verbs. */
function ruleCells(rule: PolicyRule): string[][] {
  const { apiGroups = [], resources = [], resourceNames = [], nonResourceURLs = [] } = rule;
  const types = apiGroups.flatMap((group) =>
    resources.map((each) => each.replace(/^[^/]*/, (type) => (group ? `${type}.${group}` : type))),
  );
  return [
    ...types.map((type) => [type, formatList([]), formatList(resourceNames)]),
    ...nonResourceURLs.map((url) => ['', formatList([url]), formatList([])]),
  ];
}

function formatList(words: readonly string[]): string {
  return `[${words.join(' ')}]`;
}
