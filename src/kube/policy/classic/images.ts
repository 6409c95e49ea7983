import { LxpodError } from '../../../base/errors.ts';
import { isObject, type JsonObject, own, put, show } from '../../manifest/json.ts';
import { type ImageName, parseImageName } from '../image-name.ts';
import { search } from '../jmespath/search.ts';
import type { FunctionContext } from '../jmespath/signature.ts';
import type { AnyObject } from '../types.ts';
import { templatePath } from './controllers.ts';
import type { ImageExtractor, Rule } from './spec.ts';

export type Images = Record<string, Record<string, ImageName & { jsonPointer: string }>>;

function standardExtractors(kind: string): ImageExtractor[] {
  const path = templatePath(kind);
  if (!path) return [];
  return ['initContainers', 'containers', 'ephemeralContainers'].map((name) => ({
    name,
    path: [...path, 'spec', name, '*'].join('/'),
    key: 'name',
    value: 'image',
  }));
}

/** The variable `images`: by list, such as `containers`, and then by the container's name. */
export function extractImages(object: AnyObject, extractors: Rule['imageExtractors'], host: FunctionContext): Images {
  const { kind = '' } = object;
  const images: Images = {};
  for (const extractor of own(extractors, kind) ?? standardExtractors(kind)) {
    const { name = 'custom', key, jmesPath } = extractor;
    const steps = extractor.path.split('/').flatMap((step) => step.trim() || []);
    const field = extractor.value ?? steps.pop() ?? '';
    for (const [pointer, parent] of mapsAt(object, steps, '')) {
      const written = own(parent, field);
      if (typeof written !== 'string' || written.trim() === '') continue;
      const image = parseImageName(jmesPath ? String(search(jmesPath, written, host)) : written);
      if (!image) throw new LxpodError('invalid', `${show(written)} is not an image's name`);
      const jsonPointer = `${pointer}/${field}`;
      const group = own(images, name) ?? {};
      put(group, key ? String(own(parent, key)) : jsonPointer, { ...image, jsonPointer });
      put(images, name, group);
    }
  }
  return images;
}

function* mapsAt(value: unknown, [step, ...rest]: string[], pointer: string): Generator<[string, JsonObject]> {
  if (typeof value !== 'object' || value === null) return;
  if (step === undefined) {
    if (isObject(value)) yield [pointer, value];
    return;
  }
  for (const key of step === '*' ? Object.keys(value) : [step]) {
    yield* mapsAt(own(value as JsonObject, key), rest, `${pointer}/${key}`);
  }
}
