/** An image reference as Kyverno parses it: the default registry is Docker Hub, but `library/` is not added. */
export interface ImageName {
  registry: string;
  path: string;
  /** The last part of the path. */
  name: string;
  tag?: string;
  digest?: string;
  /** The full reference, with the digest if there is one and otherwise with the tag. */
  reference: string;
  referenceWithTag: string;
}

const MAX_LENGTH = 1024;
const REST = /^([a-z\d](?:[a-z\d._/-]*[a-z\d])?)(?::(\w[\w.-]{0,127}))?(?:@([A-Za-z][\w+.-]*:[\da-fA-F]{32,}))?$/;

/** Returns `undefined` for an invalid reference. */
export function parseImageName(image: string): ImageName | undefined {
  if (image.length > MAX_LENGTH) return undefined;
  const first = image.slice(0, Math.max(image.indexOf('/'), 0));
  const hasRegistry = /[.:A-Z]/.test(first) || first === 'localhost';
  const registry = hasRegistry ? first : 'docker.io';
  const [, path, written, digest] = REST.exec(hasRegistry ? image.slice(first.length + 1) : image) ?? [];
  if (path === undefined) return undefined;
  const tag = written ?? (digest ? undefined : 'latest');
  const referenceWithTag = `${registry}/${path}:${tag ?? ''}`;
  return {
    registry,
    path,
    name: path.slice(path.lastIndexOf('/') + 1),
    ...(tag && { tag }),
    ...(digest && { digest }),
    reference: digest ? `${registry}/${path}@${digest}` : referenceWithTag,
    referenceWithTag,
  };
}
