// The native helper makes the system calls that Node.js lacks. It decides nothing: lxpod sends it lists of steps over a
// control socket, and src/runtime/shim/steps.ts says what each step does. Any failure is reported on that socket and
// ends the process.
#pragma once

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <linux/openat2.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

#define LENGTH(array) (sizeof(array) / sizeof *(array))

// Evaluates to the result of a call. If the result is negative, exits with the message and errno.
#define MUST(call, ...)                                                                                                \
  ({                                                                                                                   \
    long result_ = (call);                                                                                             \
    if (result_ < 0) fatal_errno(__VA_ARGS__);                                                                         \
    result_;                                                                                                           \
  })

// A step receives its arguments as a list that ends with NULL, and may keep pointers to them.
typedef void step_function(char **args);
struct step {
  const char *name;
  int min_args;
  step_function *run;
};

// control.c
extern int control;
void reply(const char *format, ...) __attribute__((format(printf, 1, 2)));
_Noreturn void fatal_errno(const char *format, ...) __attribute__((format(printf, 1, 2)));
_Noreturn void fatal(const char *format, ...) __attribute__((format(printf, 1, 2)));
void reply_with_status(int status);
void reply_with_file(int fd, const char *name);
char **receive_words(void);
void run_steps(char **words, const struct step *steps, size_t step_count);
void send_words(int fd, char **words);
void await_reply(int fd);
bool write_all(int fd, const void *data, size_t size);
long long parse_int(const char *text);
bool has_flag(const char *flags, const char *flag);

// root.c
struct root {
  int fd;
  uid_t uid; // The owner and mode of the files and directories that steps create in this root.
  gid_t gid;
  mode_t directory_mode;
};
extern struct root root;
int open_in_root(const struct root *root, const char *path, int flags);
int open_child(int directory, const char *name, int flags, uint64_t resolve);
bool is_on_file_system(int fd, long file_system);
int create_in_root(const struct root *root, const char *path, mode_t type);
step_function step_root, step_owner, step_read, step_lock, step_mkdir, step_symlink, step_unlink, step_device,
    step_chdir;

// process.c
extern int target, target_proc; // The target process's pidfd, and its directory in /proc.
int open_process(char **id, int *directory);
pid_t fork_into_cgroups(uint64_t flags);
void detach(uint64_t flags);
void exec_with_listeners(char **args);
step_function step_target, step_signal, step_cgroups;

// namespaces.c
extern int user_namespace;
void visit_host(void);
void return_from_host(void);
step_function step_enter, step_leave, step_user_namespace, step_enter_user_namespace, step_unshare, step_hostname,
    step_write, step_try_write;

// wrap.c
_Noreturn void wrap_command(char **args, const struct step *steps, size_t step_count);
step_function step_die_with_parent;

// spawner.c
void serve_forks(char **argv);

// pause.c
step_function step_detach, step_new_user_namespace, step_loopback, step_pause;

// mounts.c
void run_from_read_only_mount(char **argv, char **env);
void empty_mount_namespace(void);
void bind_descriptor(int source, int destination, const char *path);
step_function step_mount, step_overlay, step_bind, step_bind_root, step_pin, step_mask, step_read_only, step_unmount,
    step_stop_sharing, step_pivot_to_host, step_pivot_back, step_try_unmount;

// streams.c
struct streams {
  int inner[3], outer[3]; // The command's ends and ours. Ours is -1 for a stream that the command lacks.
  bool terminal;
};
extern struct streams streams;
void resize_terminal(const char *size);
void close_inner_streams(void);
step_function step_streams, step_use_streams;

// init.c
void wait_at_start_barrier(void);
int listen_at(const char *path);
step_function step_connect_init, step_in_init, step_send_streams, step_receive_streams;

// confine.c
void replace_session_keyring(void);
step_function step_user, step_bound_capabilities, step_capabilities, step_no_new_privileges, step_seccomp, step_program,
    step_exec;

// forward.c
step_function step_supervise, step_connect;

// capture.c
step_function step_capture;

// log.c
bool reopen_log(void);
void log_output(int stream, const char *data, size_t size);
bool log_has_unfinished_line(void);
void flush_log(void);
step_function step_log, step_mirror_log, step_rotate_log, step_resume_rotation;

// shim.c
step_function step_listen, step_shim;
