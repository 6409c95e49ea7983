// An independent certificate library, to check lxpod's own issuer and to make certificates that lxpod would not.
import 'reflect-metadata';

export const x509 = await import('@peculiar/x509');
