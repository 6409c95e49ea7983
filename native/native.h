// lxpod's native program: the system calls that Node.js lacks, as steps that TypeScript puts in order.
// src/runtime/shim/steps.ts says what each step does. Any failure is reported on the control socket and ends the
// program.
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

// Yields the result of a call, or fails with the message and errno.
#define MUST(call, ...)                                                                                                \
  ({                                                                                                                   \
    long result_ = (call);                                                                                             \
    if (result_ < 0) fatal_errno(__VA_ARGS__);                                                                         \
    result_;                                                                                                           \
  })

// A step gets its arguments as a list that ends with NULL.
typedef void step_function(char **args);

// control.c
extern int control;
void reply(const char *format, ...) __attribute__((format(printf, 1, 2)));
_Noreturn void fatal_errno(const char *format, ...) __attribute__((format(printf, 1, 2)));
_Noreturn void fatal(const char *format, ...) __attribute__((format(printf, 1, 2)));
void reply_with_status(int status);
void reply_with_file(int fd, const char *name);
char **receive_words(void);
void send_words(int fd, char **words);
void await_reply(int fd);
bool write_all(int fd, const void *data, size_t size);
long long parse_int(const char *text);
bool has_flag(const char *flags, const char *flag);

// root.c
struct root {
  int fd;
  uid_t uid; // The owner and mode of what is made in it.
  gid_t gid;
  mode_t directory_mode;
};
extern struct root root;
int open_in_root(const struct root *root, const char *path, int flags);
int open_child(int directory, const char *name, int flags, uint64_t resolve);
bool is_on_file_system(int fd, long file_system);
int create_in_root(const struct root *root, const char *path, mode_t type);
step_function step_root, step_owner, step_read, step_lock, step_mkdir, step_device, step_chdir;

// process.c
extern int target, target_proc; // A pidfd, and the folder in /proc.
int open_process(char **id, int *directory);
step_function step_target, step_signal;

// namespaces.c
extern int user_namespace;
void visit_host(void);
void return_from_host(void);
step_function step_enter, step_leave, step_user_namespace, step_enter_user_namespace, step_unshare, step_hostname,
    step_write, step_try_write;

// fork.c
pid_t fork_into_cgroups(uint64_t flags);
void detach(uint64_t flags);
step_function step_cgroups;

// spawner.c
void serve_forks(char **argv);

// holder.c
step_function step_detach, step_new_user_namespace, step_loopback, step_pause;

// mounts.c
void run_from_read_only_mount(char **argv, char **env);
void empty_mount_namespace(void);
void bind_descriptor(int source, int destination, const char *path);
step_function step_mount, step_overlay, step_bind, step_bind_root, step_pin, step_mask, step_read_only, step_unmount,
    step_try_unmount;

// streams.c
struct streams {
  int inner[3], outer[3]; // The command's ends and ours. We have -1 for a stream that it lacks.
  bool terminal;
};
extern struct streams streams;
void resize_terminal(const char *size);
void close_inner_streams(void);
step_function step_streams, step_use_streams;

// gate.c
void wait_at_start_barrier(void);
int listen_at(const char *path);
step_function step_connect_init, step_in_init, step_send_streams, step_receive_streams;

// confine.c
void replace_session_keyring(void);
step_function step_user, step_bound_capabilities, step_capabilities, step_no_new_privileges, step_seccomp, step_exec;

// pump.c
step_function step_supervise, step_connect;

// capture.c
step_function step_capture;

// log.c
bool reopen_log(void);
void log_output(int stream, const char *data, size_t size);
bool log_has_unfinished_line(void);
void flush_log(void);
step_function step_log, step_rotate_log;

// relay.c
step_function step_listen, step_shim;
