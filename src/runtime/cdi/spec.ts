// Parses and validates one spec file of the Container Device Interface, versions 0.3.0 to 1.1.0.
import { LxpodError } from '../../base/errors.ts';
import { decodeBuiltIn } from '../../kube/machinery/decode/built-in.ts';
import { Field, formatFieldErrors, formatPath } from '../../kube/machinery/field.ts';
import { regexFormat } from '../../kube/machinery/formats.ts';
import type { Schema } from '../../kube/machinery/schema/schema.ts';
import { readValue } from '../../kube/manifest/read.ts';
import { validateAgainstSchema } from '../../kube/validation/custom/schema.ts';
import type { Hook } from '../config.ts';

export interface CdiSpec {
  readonly cdiVersion: string;
  /** `VENDOR/CLASS`. */
  readonly kind: string;
  readonly annotations?: object;
  readonly devices: readonly CdiDevice[];
  /** What a container gets along with any of the devices. */
  readonly containerEdits?: ContainerEdits;
}

export interface CdiDevice {
  readonly name: string;
  readonly annotations?: object;
  readonly containerEdits?: ContainerEdits;
}

export interface ContainerEdits {
  readonly env?: readonly string[];
  readonly deviceNodes?: readonly CdiDeviceNode[];
  readonly mounts?: readonly CdiMount[];
  readonly hooks?: readonly Hook[];
  readonly additionalGids?: readonly number[];
  readonly intelRdt?: object;
  readonly netDevices?: readonly object[];
}

export interface CdiDeviceNode {
  readonly path: string;
  readonly hostPath?: string;
  readonly type?: 'b' | 'c' | 'u' | 'p';
  readonly major?: number;
  readonly minor?: number;
  readonly fileMode?: number;
  readonly permissions?: string;
  readonly uid?: number;
  readonly gid?: number;
}

export interface CdiMount {
  readonly hostPath: string;
  readonly containerPath: string;
  readonly type?: string;
  readonly options?: readonly string[];
}

const VERSIONS = ['0.3.0', '0.4.0', '0.5.0', '0.6.0', '0.7.0', '0.8.0', '1.0.0', '1.1.0'];
const HOOK_NAMES = ['prestart', 'createRuntime', 'createContainer', 'startContainer', 'poststart', 'poststop'];
const MAX_REPORTED_ERRORS = 3;

const KIND = String.raw`[a-z](?:[\w.-]*[a-z\d])?/[a-z](?:[\w.-]*[a-z\d])?`;
const NAME = String.raw`[a-z\d](?:[\w.:-]*[a-z\d])?`;
const kindFormat = regexFormat(new RegExp(`^${KIND}$`, 'i'), 'must be VENDOR/CLASS, such as vendor.example/gpu');
const nameFormat = regexFormat(
  new RegExp(`^${NAME}$`, 'i'),
  "must consist of letters, digits, '_', '-', '.' and ':', and start and end with a letter or a digit",
);
const variableFormat = regexFormat(/^[^=]+=/, 'must be NAME=VALUE');
const absolutePath = regexFormat(/^\//, 'must be an absolute path');
const permissionsFormat = regexFormat(/^([rwm]+|none)$/, 'must be any of the letters rwm, or none');

export const QUALIFIED_NAME = new RegExp(`^${KIND}=${NAME}$`, 'i');

const text: Schema = { type: 'string' };
const upTo = (maximum: number): Schema => ({ type: 'integer', minimum: 0, maximum });
const listOf = (items: Schema): Schema => ({ type: 'array', items });
const struct = (properties: Record<string, Schema>): Schema => ({ type: 'object', properties });
const id = upTo(2 ** 32 - 2);
const annotations: Schema = { type: 'object', additionalProperties: text };
const containerEdits = struct({
  env: listOf(text),
  deviceNodes: listOf(
    struct({
      path: text,
      hostPath: text,
      type: { ...text, enum: ['b', 'c', 'u', 'p'] },
      major: upTo(2 ** 12 - 1),
      minor: upTo(2 ** 20 - 1),
      fileMode: upTo(2 ** 32 - 1),
      permissions: text,
      uid: id,
      gid: id,
    }),
  ),
  mounts: listOf(struct({ hostPath: text, containerPath: text, type: text, options: listOf(text) })),
  hooks: listOf(
    struct({ hookName: text, path: text, args: listOf(text), env: listOf(text), timeout: upTo(2 ** 31 - 1) }),
  ),
  additionalGids: listOf(id),
  intelRdt: { type: 'object' },
  netDevices: listOf({ type: 'object' }),
});
const SCHEMA = struct({
  cdiVersion: text,
  kind: text,
  annotations,
  devices: listOf(struct({ name: text, annotations, containerEdits })),
  containerEdits,
});

/** Parses JSON or YAML. Throws `invalid`, with the line or the fields at fault. */
export function parseSpec(content: string): CdiSpec {
  const { value, duplicates } = readValue(content);
  const [duplicate] = duplicates;
  if (duplicate) throw new LxpodError('invalid', `line ${duplicate.line}: ${formatPath(duplicate.path)} is set twice`);
  const written = new Field(value);
  const spec = new Field(decodeBuiltIn(written, SCHEMA, SCHEMA) as CdiSpec);
  // Other runtimes read a bare number as text, as in `name: 0`.
  spec.errors.push(...written.errors.filter(({ message }) => !message.startsWith('expected a string, not the number')));
  if (spec.errors.length === 0) validateAgainstSchema(spec, SCHEMA);
  if (spec.errors.length === 0) validateSpec(spec);
  if (spec.errors.length > 0)
    throw new LxpodError('invalid', formatFieldErrors(spec.errors.slice(0, MAX_REPORTED_ERRORS)));
  return spec.value;
}

/** Reports a field that is set although the spec declares an earlier version than the one that added it. */
type Since = (version: string, field: Field | undefined | false) => void;

function validateSpec(spec: Field<CdiSpec>): void {
  const declared = spec.at('cdiVersion').with(spec.at('cdiVersion').value?.replace(/^v/, ''));
  if (!declared.requireOneOf(VERSIONS)) return;
  const since: Since = (version, field) => {
    if (field && VERSIONS.indexOf(declared.value) < VERSIONS.indexOf(version))
      field.forbidden(`needs cdiVersion ${version} or later`);
  };
  if (spec.at('kind').requireMatch(kindFormat)) since('0.6.0', /\/.*\./.test(spec.value.kind) && spec.at('kind'));
  since('0.6.0', spec.get('annotations'));
  spec.when('containerEdits', (edits) => validateEdits(edits, since));
  spec.at('devices').require();
  const names = new Set<string>();
  for (const device of spec.list('devices')) {
    const name = device.at('name');
    if (name.requireMatch(nameFormat) && name.unique(names)) since('0.5.0', /^\d/.test(name.value) && name);
    since('0.6.0', device.get('annotations'));
    if (Object.keys(device.value.containerEdits ?? {}).length === 0) device.at('containerEdits').required();
    device.when('containerEdits', (edits) => validateEdits(edits, since));
  }
}

function validateEdits(edits: Field<ContainerEdits>, since: Since): void {
  for (const variable of edits.list('env')) variable.match(variableFormat);
  for (const node of edits.list('deviceNodes')) {
    node.at('path').require();
    node.at('permissions').match(permissionsFormat);
    since('0.5.0', node.get('hostPath'));
  }
  for (const mount of edits.list('mounts')) {
    mount.at('hostPath').require();
    mount.at('containerPath').require();
    since('0.4.0', mount.get('type'));
  }
  for (const hook of edits.list('hooks')) {
    hook.at('hookName').requireOneOf(HOOK_NAMES);
    hook.at('path').requireMatch(absolutePath);
    hook.at('timeout').atLeast(1);
    for (const variable of hook.list('env')) variable.match(variableFormat);
  }
  since('0.7.0', edits.get('additionalGids'));
  since('0.7.0', edits.get('intelRdt'));
  since('1.1.0', edits.get('netDevices'));
}
