import { withoutManagedFields } from '../../../kube/manifest/apply/hide.ts';
import type { ConfigMap, KubeObject, Namespace, Secret } from '../../../kube/manifest/kinds.ts';
import { identity, labelsAndAnnotations, outline } from './common.ts';
import { field, linesOf, type Row } from './sheet.ts';

const title = (text: string): Row[] => [[''], [text], ['====']];

export function describeConfigMap(configMap: ConfigMap): Row[] {
  const texts = Object.entries(configMap.data ?? {}).flatMap(([key, text]) => [
    [`${key}:`],
    ['----'],
    ...linesOf(text),
    [''],
  ]);
  return [...head(configMap), ...title('Data'), ...texts, ...title('BinaryData'), ...sizes(configMap.binaryData), ['']];
}

/** It never shows the values. */
export function describeSecret(secret: Secret): Row[] {
  return [...head(secret), [''], ...field('Type', secret.type), ...title('Data'), ...sizes(secret.data)];
}

export function describeNamespace(namespace: Namespace): Row[] {
  return [...head(namespace), ...field('Status', namespace.status?.phase)];
}

export function describeAny(object: KubeObject): Row[] {
  const {
    apiVersion,
    kind,
    metadata: { name: _name, namespace: _namespace, labels: _labels, annotations: _annotations, ...metadata } = {},
    ...content
  } = withoutManagedFields(object);
  return [
    ...head(object),
    ...field('API Version', apiVersion),
    ...field('Kind', kind),
    ...outline({ metadata }),
    ...outline(content),
  ];
}

function head(object: KubeObject): Row[] {
  return [...identity(object), ...labelsAndAnnotations(object)];
}

function sizes(data: Record<string, string> = {}): Row[] {
  return Object.entries(data).flatMap(([key, encoded]) => field(key, `${Buffer.byteLength(encoded, 'base64')} bytes`));
}
