// Compiles a built-in OpenAPI schema to a `Shape`, which stands in for the Go type that the API server decodes into.
import { resolveRef, type Schema, shortName } from '../schema/schema.ts';
import { type Defaulter, DEFAULTERS } from './defaults.ts';

/** `amount` is a quantity in a ResourceList, which the API server rounds up to thousandths. */
export type ShapeType =
  | 'struct'
  | 'map'
  | 'list'
  | 'string'
  | 'bytes'
  | 'time'
  | 'boolean'
  | 'int32'
  | 'int64'
  | 'number'
  | 'int-or-string'
  | 'quantity'
  | 'amount'
  | 'any';

export interface Shape {
  type: ShapeType;
  /** The `shortName` of a struct, such as `core.Container`. */
  name: string;
  fields: Map<string, ShapeField>;
  /** The fields that get a value if they are missing. */
  defaulted: ShapeField[];
  /** The shape of a list's items or a map's values. For `any`, the shape to use if the value is a map. */
  item: Shape | undefined;
  applyDefaults: Defaulter | undefined;
}

export class ShapeField {
  readonly key: string;
  readonly schema: Schema;
  readonly required: boolean;
  /** Whether the API server treats '', 0 or false in this field as unset. */
  readonly dropsZero: boolean;
  private prepared: Shape | undefined;

  constructor(owner: string, key: string, parent: Schema) {
    this.key = key;
    this.schema = parent.properties?.[key] ?? {};
    this.required = parent.required?.includes(key) ?? false;
    this.dropsZero = !this.required && dropsZero(owner, key, this.schema.type);
  }

  /** Compiled on first use, because an object sets few of its schema's fields. */
  get shape(): Shape {
    return (this.prepared ??= getShape(this.schema));
  }
}

const BY_NAME: Record<string, ShapeType> = { 'api.Quantity': 'quantity', 'util.IntOrString': 'int-or-string' };
const BY_FORMAT: Record<string, ShapeType> = { byte: 'bytes', 'date-time': 'time', int32: 'int32' };
const BY_TYPE: Record<string, ShapeType> = {
  string: 'string',
  boolean: 'boolean',
  integer: 'int64',
  number: 'number',
  array: 'list',
};

const shapes = new Map<string | undefined, Shape>();

export function getShape(reference: Schema): Shape {
  const known = shapes.get(reference.$ref);
  if (known) return known;
  const schema = resolveRef(reference);
  const name = reference.$ref ? shortName(reference.$ref) : '';
  const values = typeof schema.additionalProperties === 'object' ? schema.additionalProperties : undefined;
  const collection = schema.properties ? 'struct' : values ? 'map' : 'any';
  const type = BY_NAME[name] ?? BY_FORMAT[schema.format ?? ''] ?? BY_TYPE[schema.type ?? ''] ?? collection;
  const members = Object.keys(schema.properties ?? {}).map((key) => new ShapeField(name, key, schema));
  const shape: Shape = {
    type,
    name,
    fields: new Map(members.map((member) => [member.key, member])),
    defaulted: members.filter(hasDefault),
    item: undefined,
    applyDefaults: DEFAULTERS[reference.$ref ?? ''] ?? DEFAULTERS[name],
  };
  if (reference.$ref) shapes.set(reference.$ref, shape);
  // OpenAPI can't express that these union types in a CRD hold a schema.
  const union = /^(.*\.JSONSchemaProps)Or(?:Array|Bool)$/.exec(reference.$ref ?? '')?.[1];
  const items = union ? { $ref: union } : (schema.items ?? values);
  shape.item = items && getShape(items);
  if (values && shape.item?.type === 'quantity') shape.item = { ...shape.item, type: 'amount' };
  return shape;
}

/** OpenAPI gives Go's zero value as the default of a field that can't be absent. */
function hasDefault({ schema, required }: ShapeField): boolean {
  if (!required) return Boolean(schema.default);
  return schema.default !== undefined || schema.type === 'array' || (schema.$ref?.endsWith('.IntOrString') ?? false);
}

// In Go, a non-pointer field with `omitempty` drops '', 0 and false, while a pointer keeps them. OpenAPI doesn't say
// which a field is. Most strings drop their zero value, and most numbers and booleans keep it. These lists hold the
// exceptions, by field name or as `Type.field`.

const names = (text: string): Set<string> => new Set(text.trim().split(/\s+/));

const EMPTY_STRINGS_KEPT = names(`
  apiGroup appProtocol cachingMode completionMode endpointsNamespace fsGroupChangePolicy gmsaCredentialSpec
  gmsaCredentialSpecName hostnameOverride ingressClassName initiatorName internalTrafficPolicy ipFamilyPolicy
  loadBalancerClass localhostProfile managedBy mountPropagation nodeAffinityPolicy nodeTaintsPolicy
  podReplacementPolicy preemptionPolicy procMount recursiveReadOnly resourceClaimName resourceClaimTemplateName
  runAsUserName runtimeClassName seLinuxChangePolicy secretNamespace stopSignal succeededIndexes
  supplementalGroupsPolicy timeZone trafficDistribution volumeAttributesClassName volumeMode
  AzureDiskVolumeSource.fsType AzureDiskVolumeSource.kind CSIVolumeSource.fsType Container.restartPolicy
  EphemeralContainer.restartPolicy GRPCAction.service HostPathVolumeSource.type LocalVolumeSource.fsType
  NetworkPolicyPort.protocol PersistentVolumeClaimSpec.storageClassName PodDNSConfigOption.value
  PodFailurePolicyOnExitCodesRequirement.containerName TypedObjectReference.namespace
  $ref deprecationWarning labelSelectorPath x-kubernetes-list-type x-kubernetes-map-type ServiceReference.path
  ValidationRule.reason WebhookClientConfig.url
`);

const ZEROS_DROPPED = names(`
  chapAuthDiscovery chapAuthSession failureThreshold generation healthCheckNodePort hostIPC hostNetwork hostPID
  hostPort initialDelaySeconds minReadySeconds nodePort number paused periodSeconds publishNotReadyAddresses
  readOnly sslEnabled stdin stdinOnce successThreshold tty unschedulable
  AWSElasticBlockStoreVolumeSource.partition GCEPersistentDiskVolumeSource.partition Probe.timeoutSeconds
  deprecated exclusiveMaximum exclusiveMinimum insecureSkipTLSVerify nullable preserveUnknownFields uniqueItems
  x-kubernetes-embedded-resource x-kubernetes-int-or-string CustomResourceColumnDefinition.priority
`);

const ZEROS_KEPT = names('AzureDiskVolumeSource.readOnly CSIVolumeSource.readOnly');

/** The API groups that the lists cover. In other groups, every value stays as it was written. */
const GROUPS = names('apiextensions apiregistration apps batch core meta networking');

export function hasZeroValueRules(owner: string): boolean {
  return GROUPS.has(owner.split('.')[0] ?? '');
}

function dropsZero(owner: string, key: string, type: string | undefined): boolean {
  if (!hasZeroValueRules(owner)) return false;
  const [, name] = owner.split('.');
  const listed = (list: Set<string>): boolean => list.has(key) || list.has(`${name}.${key}`);
  return type === 'string' ? !listed(EMPTY_STRINGS_KEPT) : listed(ZEROS_DROPPED) && !listed(ZEROS_KEPT);
}
