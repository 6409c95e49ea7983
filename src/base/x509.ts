import 'reflect-metadata';

/** It needs the polyfill first. A bundle that is split doesn't keep the order of static imports. */
export const x509 = await import('@peculiar/x509');
