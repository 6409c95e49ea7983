// The pause process keeps a Pod's namespaces alive. With shareProcessNamespace it is also the Pod's PID 1.
#include "native.h"

#include <grp.h>
#include <linux/securebits.h>
#include <net/if.h>

void step_detach(char **args) {
  bool pids = has_flag(args[0], "pid");
  detach(pids ? CLONE_NEWPID : 0);
  if (pids) empty_mount_namespace();
}

// Every process with the creator's user ID has all capabilities in the new namespace, so the creator must not be root.
void step_new_user_namespace(char **args) {
  uid_t creator = parse_int(args[0]);
  // Keep the capabilities through the change of user, as some hosts forbid unprivileged user namespaces.
  MUST(prctl(PR_SET_SECUREBITS, SECBIT_NO_SETUID_FIXUP), "cannot keep capabilities");
  MUST(setgroups(0, NULL) ?: setresgid(creator, creator, creator) ?: setresuid(creator, creator, creator), "cannot change user");
  MUST(unshare(CLONE_NEWUSER), "cannot make a user namespace");
  prctl(PR_SET_DUMPABLE, 0);
}

void step_loopback(char **args) {
  (void)args;
  int fd = MUST(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0), "cannot make a socket");
  struct ifreq request = {.ifr_name = "lo", .ifr_flags = IFF_UP | IFF_LOOPBACK | IFF_RUNNING};
  MUST(ioctl(fd, SIOCSIFFLAGS, &request), "cannot bring the loopback interface up");
  close(fd);
}

static void quit(int signal) {
  (void)signal;
  _exit(0);
}

// Drops all capabilities and descriptors before it sleeps, so that a container with ptrace gains nothing from it.
void step_pause(char **args) {
  if (*args[0]) step_user((char *[]){args[0], args[0], NULL});
  step_capabilities((char *[]){"0", "0"});
  step_no_new_privileges(NULL);
  signal(SIGCHLD, SIG_IGN);
  signal(SIGTERM, quit);
  reply("done\n");
  syscall(SYS_close_range, 0, ~0U, 0);
  for (;;) pause();
}
