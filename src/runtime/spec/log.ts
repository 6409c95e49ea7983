// Plans where the shim writes a container's log, and how it rotates it.
import { readdirSync } from 'node:fs';
import { basename, dirname } from 'node:path';
import { getProcessId } from '../../base/host/process.ts';
import { step, type Step } from '../shim/steps.ts';
import type { ContainerRecord } from '../store/records.ts';

export function logSteps({ logPath, reboots, config: { logRotation, logMirrorPath } }: ContainerRecord): Step[] {
  if (!logPath) return [];
  const reader = logRotation?.keepsUnread ? getProcessId(process.pid) : undefined;
  const rotated = reboots && logRotation ? listRotationNumbers(logPath) : [];
  return [
    step.log(logPath),
    ...(logRotation ? [step.rotateLog(logRotation, reader)] : []),
    ...(rotated.length > 0 ? [step.resumeRotation(Math.min(...rotated), Math.max(...rotated))] : []),
    ...(logMirrorPath ? [step.mirrorLog(logMirrorPath)] : []),
  ];
}

/** Finds the files that the shims of a system's earlier boots have rotated. */
function listRotationNumbers(logPath: string): number[] {
  const prefix = `${basename(logPath)}.`;
  const rotated = readdirSync(dirname(logPath)).filter((name) => name.startsWith(prefix));
  return rotated.map((name) => Number(name.slice(prefix.length))).filter(Number.isSafeInteger);
}
