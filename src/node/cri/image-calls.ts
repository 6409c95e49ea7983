import type { MessageInitShape } from '@bufbuild/protobuf';
import { LxpodError } from '../../base/errors.ts';
import type { Credentials, Image } from '../../runtime/images.ts';
import type { AuthConfig, ImageSchema, ImageSpec } from './api.gen.ts';
import { checkHandler } from './sandbox-config.ts';
import type { Backend, Calls } from './service.ts';
import { filesystemUsage } from './stats-calls.ts';
import { required, verboseInfo } from './values.ts';

type ImageCalls = Calls<'pullImage' | 'imageStatus' | 'listImages' | 'removeImage' | 'imageFsInfo'>;

export function imageCalls({ images }: Backend): ImageCalls {
  return {
    async pullImage({ image, auth }, { signal }) {
      checkHandler(image?.runtimeHandler ?? '');
      const pulled = await images().pull(nameOf(image), { credentials: auth && credentialsFrom(auth), signal });
      return { imageRef: pulled.id };
    },

    async imageStatus({ image, verbose }) {
      const found = await images().find(nameOf(image));
      return found && { image: imageMessage(found), info: verboseInfo(verbose, found) };
    },

    async listImages({ filter }) {
      const name = filter?.image?.image;
      const found = name ? [await images().find(name)] : await images().list();
      return { images: found.filter((image) => image !== undefined).map(imageMessage) };
    },

    removeImage: ({ image }) => images().remove(nameOf(image)),
    imageFsInfo: async () => ({ imageFilesystems: [filesystemUsage(await images().usage(), Date.now())] }),
  };
}

function nameOf(spec: ImageSpec | undefined): string {
  return required('image.image', spec?.image);
}

function credentialsFrom({
  username,
  password,
  auth,
  identityToken,
  registryToken,
}: AuthConfig): Credentials | undefined {
  if (registryToken) return { registryToken };
  if (identityToken) return { identityToken };
  if (username) return { username, password };
  if (!auth) return undefined;
  const [name, ...rest] = Buffer.from(auth, 'base64').toString().split(':');
  if (rest.length === 0) throw new LxpodError('invalid', 'the credential "auth" is not USER:PASSWORD in base64');
  return { username: name, password: rest.join(':') };
}

function imageMessage(image: Image): MessageInitShape<typeof ImageSchema> {
  // Kubelet holds this user against `runAsNonRoot`.
  const [user = ''] = image.kind === 'oci' && image.user ? image.user.split(':') : [];
  return {
    id: image.id,
    repoTags: [...image.tags],
    repoDigests: [...image.digests],
    // Clients take an image of size 0 for a broken answer.
    size: BigInt(Math.max(1, image.bytes)),
    ...(/^\d{1,10}$/.test(user) ? { uid: { value: BigInt(user) } } : { username: user }),
  };
}
