import type { PolicyKind } from '../types.ts';

export const CEL_KINDS: readonly PolicyKind[] = [];
