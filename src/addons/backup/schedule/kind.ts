// Registers the BackupSchedule kind with the core: its CRD, its validation and its roles.
import { CronSchedule } from '../../../controllers/cronjob/schedule.ts';
import { parseCron } from '../../../kube/machinery/cron.ts';
import { Field, type FieldError } from '../../../kube/machinery/field.ts';
import { dnsLabel, dnsSubdomain } from '../../../kube/machinery/formats.ts';
import type { AddonKind } from '../../../kube/machinery/schema/catalog.ts';
import type { CustomResourceDefinition } from '../../../kube/types/apiextensions.ts';
import { RBAC_GROUP, type Role } from '../../../kube/types/auth.ts';
import { validateSchedule } from '../../../kube/validation/built-in/batch.ts';
import { isRecipient } from '../archive/recipient.ts';
import { parseMaxAge } from './retention.ts';
import { SCHEMA } from './schema.ts';
import { BACKUP_SCHEDULES, type BackupSchedule, GROUP } from './types.ts';

const { kind, plural } = BACKUP_SCHEDULES;
const SUCCEEDED = '.status.conditions[?(@.type=="Succeeded")]';

const COLUMNS = [
  { name: 'Schedule', type: 'string', jsonPath: '.spec.schedule' },
  { name: 'Suspend', type: 'boolean', jsonPath: '.spec.suspend' },
  { name: 'Method', type: 'string', jsonPath: '.spec.method' },
  { name: 'Claim', type: 'string', jsonPath: '.spec.claimName' },
  { name: 'Status', type: 'string', jsonPath: `${SUCCEEDED}.reason` },
  { name: 'Backups', type: 'integer', jsonPath: '.status.backupCount' },
  { name: 'Last Success', type: 'date', jsonPath: '.status.lastSuccessfulTime' },
  { name: 'Age', type: 'date', jsonPath: '.metadata.creationTimestamp' },
  { name: 'Next Run', type: 'string', jsonPath: '.status.nextScheduleTime', priority: 1 },
  { name: 'Message', type: 'string', jsonPath: `${SUCCEEDED}.message`, priority: 1 },
];

function crd(): CustomResourceDefinition {
  const version = { name: 'v1', served: true, storage: true, subresources: { status: {} } };
  return {
    apiVersion: 'apiextensions.k8s.io/v1',
    kind: 'CustomResourceDefinition',
    metadata: { name: `${plural}.${GROUP}` },
    spec: {
      group: GROUP,
      scope: 'Namespaced',
      names: { kind, plural, singular: kind.toLowerCase() },
      versions: [{ ...version, additionalPrinterColumns: COLUMNS, schema: { openAPIV3Schema: SCHEMA as object } }],
    },
  };
}

function validate(schedule: BackupSchedule): FieldError[] {
  const root = new Field(schedule);
  const spec = root.at('spec');
  root.at('metadata').get('name')?.match(dnsLabel);
  validateSchedule(spec);
  spec.at('schedule').match((text) => (isNeverDue(text) ? 'is never due' : undefined));
  spec.at('claimName').match(dnsSubdomain);

  const { method, recipients, retention } = schedule.spec;
  if (recipients && method !== 'File') spec.at('recipients').forbidden('only the method File can encrypt');
  // The message leaves the value out, in case it is a secret key.
  for (const recipient of spec.list('recipients').filter(({ value }) => !isRecipient(value)))
    recipient.with(undefined).invalid('must be a public key of age, which starts with age1');
  if (retention.count === undefined && retention.maxAge === undefined)
    spec.at('retention').required('set count, maxAge or both');
  const maxAge = spec.at('retention').at('maxAge');
  maxAge.match((text) => (parseMaxAge(text) ? undefined : 'must be a positive duration, such as 36h or 30d'));
  return root.errors;
}

function isNeverDue(text: string): boolean {
  const [schedule, now] = [parseCron(text), Date.now()];
  return typeof schedule !== 'string' && new CronSchedule(schedule, 'UTC').around(now, now).next === undefined;
}

function role(name: string, verbs: string[], labels?: Record<string, string>): Role {
  const rules = [{ apiGroups: [GROUP], resources: [plural], verbs }];
  return { metadata: { name: `lxpod:backupschedule-${name}`, labels }, rules };
}

const READ = ['get', 'list', 'watch'];

export const BACKUP_SCHEDULE_KIND: AddonKind = {
  group: GROUP,
  kind,
  crd,
  validate,
  // Backups take disk space that no quota counts, so `edit` and `admin` may only read, as with a ResourceQuota.
  clusterRoles: [
    role('viewer', READ, { [`${RBAC_GROUP}/aggregate-to-view`]: 'true' }),
    role('editor', [...READ, 'create', 'delete', 'deletecollection', 'patch', 'update']),
  ],
};
