export type DryRunStrategy = 'none' | 'client' | 'server';

/** What follows the report of a change that wasn't made. */
export const DRY_RUN_SUFFIX: Readonly<Record<DryRunStrategy, string>> = {
  none: '',
  client: ' (dry run)',
  server: ' (server dry run)',
};
