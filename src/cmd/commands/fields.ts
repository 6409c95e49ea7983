import { type Command, Option } from 'commander';
import { LxpodError } from '../../base/errors.ts';
import { type FieldSupport, type FieldTable, POD_SPEC_FIELDS } from '../../kube/validation/pod-fields.ts';
import { formatOption } from '../cli/flags.ts';

const STATUSES = ['works', 'no-meaning', 'refused'];

const EXAMPLES = `
Examples:
  lxpod fields
  lxpod fields containers.securityContext
  lxpod fields --status refused -o json`;

export function register(program: Command): void {
  program
    .command('fields')
    .description(
      'List the fields of a PodSpec in Kubernetes 1.34. Each one works, has no meaning on one host, or is refused. ' +
        "The status of a field that doesn't work also holds for the fields nested in it.",
    )
    .argument('[field]', 'only this field and those nested in it')
    .addOption(new Option('--status <status>', 'only fields with this status').choices(STATUSES))
    .addOption(formatOption('json'))
    .addHelpText('after', EXAMPLES)
    .action((field: string | undefined, flags: FieldsFlags) => {
      process.stdout.write(describeFields({ field, ...flags }));
    });
}

interface FieldsFlags {
  readonly status?: string;
  readonly output?: 'json';
}

type Row = Pick<FieldSupport, 'status' | 'note'> & { readonly field: string };

/**
 * The table of fields, as text or JSON. Unless a field is named, the text omits the fields that init and ephemeral
 * containers share with ordinary ones.
 */
export function describeFields(filter: FieldsFlags & { field?: string }): string {
  const wanted = filter.field?.replace(/\[\d*\]/g, '').replace(/^(pod\.)?(spec\.)?/, 'spec.') ?? 'spec';
  const all = rowsOf(POD_SPEC_FIELDS, 'spec');
  const below = all.filter(({ field }) => `${field}.`.startsWith(`${wanted}.`));
  // A field that is nested in an unsupported one has no row of its own, so its parent's row is shown.
  const found =
    below.length > 0 ? below : all.filter(({ field, status }) => status !== 'works' && wanted.startsWith(`${field}.`));
  if (found.length === 0) {
    const hint = '`lxpod fields` lists them all.';
    throw new LxpodError('not-found', `a PodSpec has no field ${filter.field}`, { hint });
  }
  const rows = found.filter(({ status }) => status === (filter.status ?? status));
  if (filter.output === 'json') return `${JSON.stringify(rows, undefined, 2)}\n`;

  const names = new Set(filter.field ? [] : all.map(({ field }) => field));
  const isRepeat = ({ field }: Row): boolean =>
    /^spec\.(init|ephemeral)Containers\./.test(field) && names.has(field.replace(/\w+Containers/, 'containers'));
  const shown = [{ field: 'FIELD', status: 'STATUS', note: 'HOW OR WHY' }, ...rows.filter((row) => !isRepeat(row))];
  // The few longest names would push every note off the screen.
  const width = Math.min(Math.max(...shown.map(({ field }) => field.length)), 64);
  return shown.map(({ field, status, note }) => `${field.padEnd(width)}  ${status.padEnd(10)}  ${note}\n`).join('');
}

function rowsOf(fields: FieldTable, parent: string): Row[] {
  return Object.entries(fields).flatMap(([name, { status, note, fields: nested }]) => {
    const field = `${parent}.${name}`;
    return [{ field, status, note }, ...(nested ? rowsOf(nested, field) : [])];
  });
}
