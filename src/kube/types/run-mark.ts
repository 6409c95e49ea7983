/**
 * The annotation on each object that a `lxpod run` has created, with the run's ID. On a claim that such a StatefulSet
 * has made, it holds the set's UID instead.
 */
export const RUN_ANNOTATION = 'lxpod.io/run';

/** The field manager of a run's writes, as of most other commands'. */
export const RUN_FIELD_MANAGER = 'lxpod';
