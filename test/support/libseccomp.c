// Has libseccomp compile a filter, and writes its BPF. The arguments are the architecture and the default action. Each
// line of input is a rule: a call, an action, the number of conditions, and for each its index, operator and two values.
#include <inttypes.h>
#include <seccomp.h>
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv) {
  if (argc != 3) return 2;
  scmp_filter_ctx filter = seccomp_init(strtoul(argv[2], NULL, 10));
  if (seccomp_arch_remove(filter, SCMP_ARCH_NATIVE) || seccomp_arch_add(filter, seccomp_arch_resolve_name(argv[1])))
    return 2;
  char name[64];
  for (unsigned action, count; scanf("%63s %u %u", name, &action, &count) == 3;) {
    struct scmp_arg_cmp conditions[6];
    for (struct scmp_arg_cmp *each = conditions; each < conditions + count; each++)
      if (scanf("%u %u %" SCNu64 " %" SCNu64, &each->arg, &each->op, &each->datum_a, &each->datum_b) != 4) return 2;
    int error = seccomp_rule_add_array(filter, action, seccomp_syscall_resolve_name(name), count, conditions);
    if (error) return fprintf(stderr, "libseccomp refuses the rule for %s: error %d\n", name, -error), 1;
  }
  return seccomp_export_bpf(filter, 1) != 0;
}
