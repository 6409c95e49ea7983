// The entry point. The first argument is the process's role, which also names it in `ps`. Most roles only run the steps
// that arrive on the control socket.
#include "native.h"

static const struct step STEPS[] = {
    {"bind", 4, step_bind},
    {"bind-root", 2, step_bind_root},
    {"bound-capabilities", 1, step_bound_capabilities},
    {"capabilities", 2, step_capabilities},
    {"capture", 1, step_capture},
    {"cgroups", 0, step_cgroups},
    {"chdir", 1, step_chdir},
    {"connect", 1, step_connect},
    {"connect-init", 0, step_connect_init},
    {"detach", 1, step_detach},
    {"device", 6, step_device},
    {"die-with-parent", 1, step_die_with_parent},
    {"enter", 1, step_enter},
    {"enter-user-namespace", 0, step_enter_user_namespace},
    {"exec", 2, step_exec},
    {"hostname", 1, step_hostname},
    {"in-init", 0, step_in_init},
    {"leave", 0, step_leave},
    {"listen", 1, step_listen},
    {"lock", 1, step_lock},
    {"log", 1, step_log},
    {"loopback", 0, step_loopback},
    {"mask", 0, step_mask},
    {"mirror-log", 1, step_mirror_log},
    {"mkdir", 1, step_mkdir},
    {"mount", 3, step_mount},
    {"new-user-namespace", 1, step_new_user_namespace},
    {"no-new-privileges", 0, step_no_new_privileges},
    {"overlay", 3, step_overlay},
    {"owner", 2, step_owner},
    {"pause", 1, step_pause},
    {"pin", 1, step_pin},
    {"pivot-back", 2, step_pivot_back},
    {"pivot-to-host", 1, step_pivot_to_host},
    {"program", 1, step_program},
    {"read", 1, step_read},
    {"read-only", 0, step_read_only},
    {"receive-streams", 0, step_receive_streams},
    {"root", 1, step_root},
    {"rotate-log", 2, step_rotate_log},
    {"resume-rotation", 2, step_resume_rotation},
    {"seccomp", 2, step_seccomp},
    {"send-streams", 0, step_send_streams},
    {"shim", 1, step_shim},
    {"signal", 3, step_signal},
    {"stop-sharing", 0, step_stop_sharing},
    {"streams", 3, step_streams},
    {"supervise", 0, step_supervise},
    {"symlink", 2, step_symlink},
    {"target", 2, step_target},
    {"try-unmount", 1, step_try_unmount},
    {"try-write", 2, step_try_write},
    {"unlink", 1, step_unlink},
    {"unmount", 1, step_unmount},
    {"unshare", 1, step_unshare},
    {"use-streams", 1, step_use_streams},
    {"user", 2, step_user},
    {"user-namespace", 1, step_user_namespace},
    {"write", 2, step_write},
};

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
  if (!strcmp(role, "wrap")) wrap_command(argv + 2, STEPS, LENGTH(STEPS));
  signal(SIGPIPE, SIG_IGN);
  umask(0);
  // PID 1 of an instance that runs only so that its files can be copied.
  while (!strcmp(role, "idle")) pause();
  // A liblxc hook has no control socket, so its steps are its arguments.
  if (!strcmp(role, "hook")) {
    control = STDERR_FILENO;
    step_root((char *[]){"/"});
    run_steps(argv + 2, STEPS, LENGTH(STEPS));
    return 0;
  }
  // The DNS server's successor, which shares the sockets of the one that it replaces.
  if (!strcmp(role, "inherit") && argc > 4) {
    control = STDERR_FILENO;
    exec_with_listeners(argv + 2);
  }

  // A container can see the pause process and exec helpers, and could overwrite this program through /proc/PID/exe
  // (as in CVE-2019-5736) if it ran from a writable mount.
  if (strcmp(role, "init") && !getenv("SEALED")) run_from_read_only_mount(argv, (char *[]){"SEALED=1", NULL});
  prctl(PR_SET_DUMPABLE, 0);
  set_process_name(role);
  if (!strcmp(role, "init")) wait_at_start_barrier();
  if (!strcmp(role, "spawner") && argc == 3) {
    serve_forks(argv);
    set_process_name(role);
  }
  fcntl(control, F_SETFD, FD_CLOEXEC);
  step_root((char *[]){"/"});

  for (char **words; (words = receive_words());) {
    run_steps(words, STEPS, LENGTH(STEPS));
    reply("done\n");
  }
  return 0;
}
