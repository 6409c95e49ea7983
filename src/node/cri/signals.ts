const NAMED_SIGNALS =
  `ABRT ALRM BUS CHLD CLD CONT FPE HUP ILL INT IO IOT KILL PIPE POLL PROF PWR QUIT SEGV STKFLT STOP SYS TERM
  TRAP TSTP TTIN TTOU URG USR1 USR2 VTALRM WINCH XCPU XFSZ`.split(/\s+/);

/** Stop signals by CRI's numbers, which are not the kernel's. Number 0 leaves the choice to the image. */
export const STOP_SIGNALS: readonly string[] = [
  '',
  ...NAMED_SIGNALS.map((name) => `SIG${name}`),
  'SIGRTMIN',
  ...Array.from({ length: 15 }, (_, index) => `SIGRTMIN+${index + 1}`),
  ...Array.from({ length: 14 }, (_, index) => `SIGRTMAX-${14 - index}`),
  'SIGRTMAX',
];
