import { formatValue } from '../../manifest/json.ts';
import { isLevel, isVersion, type Standard } from './standard.ts';

const PREFIX = 'pod-security.kubernetes.io/';
const MODES = ['enforce', 'audit', 'warn'] as const;
const STRICTNESS = ['privileged', 'baseline', 'restricted'];

export type Mode = (typeof MODES)[number];
type Labels = Readonly<Record<string, string>>;

/** The standards that a Namespace's labels ask for. As in Kubernetes, a mistyped `enforce` label means the strictest. */
export function getNamespaceStandards(labels: Labels = {}): Record<Mode, Standard> {
  const read = (mode: Mode): Standard => {
    const { [PREFIX + mode]: level = 'privileged', [`${PREFIX}${mode}-version`]: version } = labels;
    return {
      level: isLevel(level) ? level : mode === 'enforce' ? 'restricted' : 'privileged',
      version: isVersion(version) ? version : 'latest',
    };
  };
  const [enforce, warn] = [read('enforce'), read('warn')];
  // Controllers are never refused, so by default they are warned of what their Pods will meet.
  const inheritsEnforce =
    !(`${PREFIX}warn` in labels) && STRICTNESS.indexOf(enforce.level) > STRICTNESS.indexOf(warn.level);
  const version = `${PREFIX}warn-version` in labels ? warn.version : enforce.version;
  return { enforce, audit: read('audit'), warn: inheritsEnforce ? { level: enforce.level, version } : warn };
}

/** The Pod Security labels that the API server would refuse on a Namespace. */
export function validateNamespaceLabels(labels: Labels = {}): { key: string; message: string }[] {
  return MODES.flatMap((mode) => [
    { key: PREFIX + mode, fits: isLevel, rule: 'must be one of privileged, baseline, restricted' },
    { key: `${PREFIX}${mode}-version`, fits: isVersion, rule: 'must be "latest" or "v1.x"' },
  ])
    .filter(({ key, fits: isValid }) => key in labels && !isValid(labels[key]))
    .map(({ key, rule }) => ({ key, message: `Invalid value: ${formatValue(labels[key])}: ${rule}` }));
}
