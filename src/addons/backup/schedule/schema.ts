// The schema of a BackupSchedule. `kubectl explain` shows the descriptions.
import type { Schema, ValidationRule } from '../../../kube/machinery/schema/schema.ts';

/** The status lists only the newest backups, so that the object stays small. */
export const MAX_LISTED = 100;

const field =
  (base: Schema) =>
  (description: string, more?: Schema): Schema => ({ ...base, description, ...more });
const text = field({ type: 'string' });
const time = field({ type: 'string', format: 'date-time' });
const flag = field({ type: 'boolean' });
const integer = field({ type: 'integer', minimum: 0 });
const list = field({ type: 'array', items: { type: 'string' } });
const object = field({ type: 'object' });

/** Otherwise the backups of one thing would push out the last ones of another. */
const immutable = (name: string): ValidationRule => ({
  rule: `has(self.${name}) ? has(oldSelf.${name}) && self.${name} == oldSelf.${name} : !has(oldSelf.${name})`,
  message: 'is immutable; create another BackupSchedule',
  fieldPath: `.${name}`,
});

const SPEC = object('What to save, when, and for how long.', {
  required: ['schedule', 'retention'],
  properties: {
    schedule: text('When to run, as in a CronJob: "0 3 * * *", "@daily" or "@every 6h".', { maxLength: 1000 }),
    timeZone: text("The schedule's time zone, such as Europe/Berlin. The default is the host's."),
    suspend: flag('Starts no more scheduled runs. A run in progress goes on.', { default: false }),
    trigger: text('Each new value starts one run at once, even while suspended.', { minLength: 1, maxLength: 253 }),
    claimName: text('The claim to save, which may be a kept root. The default is the whole namespace. Immutable.'),
    method: text(
      "Snapshot takes snapshots in the engine's pool, for `lxpod snapshot restore`. File writes the objects and the " +
        "data to a file in the host's backup directory, for `lxpod restore`. Immutable.",
      { enum: ['Snapshot', 'File'], default: 'Snapshot' },
    ),
    recipients: list('Public keys of age, to which each file is encrypted.', { minItems: 1, maxItems: 20 }),
    freeze: flag('Whether to pause the writing Pods where a consistent backup needs that.', { default: true }),
    retention: object("After each successful run, this schedule's backups beyond either limit are deleted.", {
      properties: {
        count: integer('How many backups to keep.', { format: 'int32', minimum: 1 }),
        maxAge: text('How long to keep a backup, such as 36h or 30d. The two newest never expire.'),
      },
    }),
  },
  'x-kubernetes-validations': [immutable('claimName'), immutable('method')],
});

const BACKUP = object('What one run has left.', {
  required: ['name', 'time'],
  properties: {
    name: text('The name of the snapshots, or of the file without its extension.'),
    time: time('When the run began.'),
    sizeBytes: integer("The size of the file, or of the snapshots' files. Unknown on ZFS and LVM.", {
      format: 'int64',
    }),
    path: text('The file on the host.'),
    sources: list('What has a snapshot of this name, as `lxpod snapshot restore` takes it.'),
  },
});

const CONDITION = object('Running, or Succeeded for the last run.', {
  required: ['type', 'status'],
  properties: {
    type: text('Running or Succeeded.'),
    status: text('True, False or Unknown.'),
    reason: text('The cause, in one word.'),
    message: text('The cause, in full.'),
    lastTransitionTime: time('When the status last changed.'),
  },
});

const STATUS = object('What the schedule has done.', {
  properties: {
    observedGeneration: integer('The generation that this status is about.', { format: 'int64' }),
    lastScheduleTime: time('When the last finished run was due.'),
    nextScheduleTime: time('When the next run or retry is due. Unset while suspended.'),
    lastSuccessfulTime: time('When a run last succeeded.'),
    lastFailureTime: time('When a run last failed.'),
    lastTrigger: text('The last spec.trigger whose run has finished, in success or not.'),
    consecutiveFailures: integer('How many runs have failed since the last success.', { format: 'int32' }),
    backupCount: integer("How many of this schedule's backups exist.", { format: 'int32' }),
    backups: list(`The newest ${MAX_LISTED} of them, newest first.`, { items: BACKUP }),
    conditions: list('Whether a run is in progress, and how the last one ended.', {
      items: CONDITION,
      'x-kubernetes-list-type': 'map',
      'x-kubernetes-list-map-keys': ['type'],
    }),
  },
});

export const SCHEMA = object('Saves a claim or a namespace on a schedule, and deletes its own old backups.', {
  required: ['spec'],
  properties: { spec: SPEC, status: STATUS },
});
