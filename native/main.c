#include "native.h"

static const struct {
  const char *name;
  int min_args;
  step_function *run;
} STEPS[] = {
    {"bind", 4, step_bind},
    {"bind-root", 2, step_bind_root},
    {"bound-capabilities", 1, step_bound_capabilities},
    {"capabilities", 2, step_capabilities},
    {"capture", 1, step_capture},
    {"cgroups", 0, step_cgroups},
    {"chdir", 1, step_chdir},
    {"connect", 1, step_connect},
    {"detach", 1, step_detach},
    {"device", 6, step_device},
    {"enter", 1, step_enter},
    {"enter-user-namespace", 0, step_enter_user_namespace},
    {"exec", 2, step_exec},
    {"folder", 1, step_mkdir},
    {"gate", 0, step_connect_init},
    {"hold", 1, step_pause},
    {"hostname", 1, step_hostname},
    {"launcher", 0, step_in_init},
    {"leave", 0, step_leave},
    {"listen", 1, step_listen},
    {"lock", 1, step_lock},
    {"log", 1, step_log},
    {"loopback", 0, step_loopback},
    {"mask", 0, step_mask},
    {"mount", 3, step_mount},
    {"new-user-namespace", 1, step_new_user_namespace},
    {"no-new-privileges", 0, step_no_new_privileges},
    {"overlay", 2, step_overlay},
    {"owner", 2, step_owner},
    {"pin", 1, step_pin},
    {"read", 1, step_read},
    {"read-only", 0, step_read_only},
    {"receive-streams", 0, step_receive_streams},
    {"relay", 1, step_shim},
    {"root", 1, step_root},
    {"rotate-log", 2, step_rotate_log},
    {"seccomp", 2, step_seccomp},
    {"send-streams", 0, step_send_streams},
    {"signal", 3, step_signal},
    {"streams", 3, step_streams},
    {"supervise", 0, step_supervise},
    {"target", 2, step_target},
    {"try-unmount", 1, step_try_unmount},
    {"try-write", 2, step_try_write},
    {"unmount", 1, step_unmount},
    {"unshare", 1, step_unshare},
    {"use-streams", 1, step_use_streams},
    {"user", 2, step_user},
    {"user-namespace", 1, step_user_namespace},
    {"write", 2, step_write},
};

static void run_step(char **words, int count) {
  for (size_t i = 0; i < LENGTH(STEPS); i++) {
    if (strcmp(STEPS[i].name, words[0])) continue;
    if (count - 1 < STEPS[i].min_args) fatal("the step %s lacks arguments", words[0]);
    char *next = words[count];
    words[count] = NULL;
    STEPS[i].run(words + 1);
    words[count] = next;
    return;
  }
  fatal("unknown step %s", words[0]);
}

// Each step is the number of its words, then its name and its arguments.
static void run_batch(char **words) {
  while (*words) {
    int count = parse_int(*words++);
    if (count < 1) fatal("a step is empty");
    for (int i = 0; i < count; i++)
      if (!words[i]) fatal("a step is cut short");
    run_step(words, count);
    words += count;
  }
}

static void set_process_name(const char *role) {
  char name[16];
  snprintf(name, sizeof name, "lxpod-%s", role);
  prctl(PR_SET_NAME, name);
}

int main(int argc, char **argv) {
  const char *role = argc > 1 ? argv[1] : "";
  if (!*role) {
    fputs("This program is a part of lxpod, which starts it.\n", stderr);
    return 2;
  }
  signal(SIGPIPE, SIG_IGN);
  umask(0);
  // The first process of an instance whose files are being copied.
  while (!strcmp(role, "idle")) pause();
  if (!strcmp(role, "hook")) {
    control = STDERR_FILENO;
    step_root((char *[]){"/"});
    run_batch(argv + 2);
    return 0;
  }

  // A holder or a joiner can be seen from inside a container, which could otherwise overwrite this file through /proc.
  if (strcmp(role, "launcher") && !getenv("SEALED")) run_from_read_only_mount(argv, (char *[]){"SEALED=1", NULL});
  prctl(PR_SET_DUMPABLE, 0);
  set_process_name(role);
  if (!strcmp(role, "launcher")) wait_at_start_barrier();
  if (!strcmp(role, "spawner") && argc == 3) {
    serve_forks(argv);
    set_process_name(role);
  }
  fcntl(control, F_SETFD, FD_CLOEXEC);
  step_root((char *[]){"/"});

  for (char **words; (words = receive_words());) {
    run_batch(words);
    reply("done\n");
  }
  return 0;
}
