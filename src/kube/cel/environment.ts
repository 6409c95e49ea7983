// The entry point to CEL, the Common Expression Language. As in cel-go, an `Environment` compiles source text to a
// `Program`, which is evaluated against an `Activation`.
import { errorMessage, hasCode, LxpodError } from '../../base/errors.ts';
import { Dispatcher, type Library } from './interpreter/dispatcher.ts';
import type { Activation } from './interpreter/macros.ts';
import { Planner, type Declarations } from './interpreter/planner.ts';
import { CONVERSIONS } from './library/conversions.ts';
import { FORMATS, QUANTITIES, SEMVER } from './library/kubernetes.ts';
import { LISTS, OPTIONALS } from './library/lists.ts';
import { MATH } from './library/math.ts';
import { NETWORK } from './library/network.ts';
import { REGEX } from './library/regex.ts';
import { STRINGS } from './library/strings.ts';
import { TIMES } from './library/times.ts';
import { parse } from './parser/parser.ts';
import { charge, withCostLimit } from './types/cost.ts';
import type { Value } from './types/values.ts';

const STANDARD = [CONVERSIONS, FORMATS, LISTS, MATH, NETWORK, OPTIONALS, QUANTITIES, REGEX, SEMVER, STRINGS, TIMES];
const MAX_CACHED_PROGRAMS = 5000;

/** A compiled expression. It can be evaluated any number of times. */
interface Program {
  /** The declared variables that the expression reads. */
  readonly variables: ReadonlySet<string>;
  /** Throws an `LxpodError` if evaluation fails or exceeds the cost limit. */
  evaluate(activation: Activation): Value;
}

interface EnvironmentOptions extends Omit<Declarations, 'functions'> {
  /** Functions beyond CEL's own, its extensions and Kubernetes' libraries. */
  libraries?: readonly Library[];
}

/**
 * The variables and functions that expressions may use. The constructor does no work, so an environment can be a module
 * constant without slowing start-up.
 */
export class Environment {
  readonly #options: EnvironmentOptions;
  readonly #programs = new Map<string, Program>();
  #functions: Dispatcher | undefined;

  constructor(options: EnvironmentOptions) {
    this.#options = options;
  }

  /** Compiles an expression, or returns the cached program. Bad syntax or an unknown name throws `invalid`. */
  compile(source: string): Program {
    let program = this.#programs.get(source);
    if (!program) {
      if (this.#programs.size >= MAX_CACHED_PROGRAMS) this.#programs.clear();
      this.#programs.set(source, (program = this.#build(source)));
    }
    return program;
  }

  /** Returns why an expression doesn't compile, in the form of a field's error. */
  check(source: string): string | undefined {
    try {
      this.compile(source);
      return undefined;
    } catch (error) {
      if (!hasCode(error, 'invalid')) throw error;
      return `compilation failed: ${errorMessage(error)}`;
    }
  }

  #build(source: string): Program {
    this.#functions ??= new Dispatcher([...STANDARD, ...(this.#options.libraries ?? [])]);
    const planner = new Planner(source, { ...this.#options, functions: this.#functions });
    const root = catchStackOverflow(() => planner.compile(parse(source)));
    const { referencedVariables: variables, size } = planner;
    const evaluate = (activation: Activation): Value => {
      charge(size);
      return catchStackOverflow(() => root({ activation, locals: [] }));
    };
    return { variables, evaluate: (activation) => withCostLimit(() => evaluate(activation)) };
  }
}

/**
 * Turns a stack overflow into an ordinary error. The parser limits the nesting of one expression, but chained calls and
 * variables that refer to each other can still go deeper.
 */
function catchStackOverflow<T>(work: () => T): T {
  try {
    return work();
  } catch (cause) {
    if (!(cause instanceof RangeError)) throw cause;
    throw new LxpodError('invalid', 'the expression or its result is too large or too deeply nested', { cause });
  }
}
