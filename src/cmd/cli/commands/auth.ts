import type { Command } from 'commander';
import { addApiCommand } from '../api-command.ts';
import { collect } from '../repeatable.ts';

const EXAMPLES = [
  'list pods --as system:serviceaccount:default:web',
  'create pods --subresource exec -n shop --as ann --as-group staff',
  '--list --as system:serviceaccount:traefik:traefik',
];

export function addAuthCommand(program: Command): void {
  const auth = addApiCommand(program, 'auth', [`can-i ${EXAMPLES[0]}`])
    .summary('ask what an account may do')
    .description('Inspect the rights that roles give.');
  addApiCommand(auth, 'can-i', EXAMPLES)
    .description('Say whether something is allowed, and exit with 1 if not. Without --as, it asks for root.')
    .argument('[verb]', 'such as get, list, create or *')
    .argument('[what]', 'TYPE, TYPE/NAME, or a path such as /healthz')
    .option('--as <user>', 'a user, or system:serviceaccount:NAMESPACE:NAME')
    .option('--as-group <group>', "one of that user's groups (repeatable)", collect)
    .option('--subresource <name>', 'such as log, exec or scale')
    .option('-A, --all-namespaces', 'ask whether it is allowed in every namespace')
    .option('--list', 'list all that is allowed in the namespace')
    .option('-q, --quiet', 'print nothing')
    .action(async (verb: string | undefined, what: string | undefined, _, command: Command) => {
      const { canI } = await import('../objects/can-i.ts');
      await canI({ verb, what }, command.optsWithGlobals());
    });
}
