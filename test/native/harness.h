// A small harness for the C's tests. native.test.ts runs each test in a process and a directory of its own.
#pragma once

#include "../../native/native.h"

#include <sys/wait.h>

void register_test(const char *name, void (*run)(void));

#define TEST(name)                                                                                                     \
  static void name(void);                                                                                              \
  __attribute__((constructor)) static void register_##name(void) {                                                     \
    register_test(#name, name);                                                                                        \
  }                                                                                                                    \
  static void name(void)

#define CHECK(condition) ((condition) ? (void)0 : check_failed(__FILE__, __LINE__, #condition, ""))
#define CHECK_TEXT(actual, expected) check_text(__FILE__, __LINE__, actual, expected)

// Runs a statement in a child process, and checks that it exits with this error on the control socket.
#define CHECK_FATAL(statement, message)                                                                                \
  do {                                                                                                                 \
    int status_, replies_ = connect_control();                                                                         \
    if (fork() == 0) {                                                                                                 \
      statement;                                                                                                       \
      _exit(0);                                                                                                        \
    }                                                                                                                  \
    wait(&status_);                                                                                                    \
    close(control);                                                                                                    \
    CHECK_TEXT(read_to_end(replies_), "error " message "\n");                                                          \
    CHECK(WIFEXITED(status_) && WEXITSTATUS(status_) == 1);                                                            \
  } while (0)

#define WORDS(...) ((char *[]){__VA_ARGS__, NULL})

_Noreturn void check_failed(const char *file, int line, const char *what, const char *actual);
void check_text(const char *file, int line, const char *actual, const char *expected);

// Makes `control` one end of a new socket pair, and returns lxpod's end.
int connect_control(void);
char *read_to_end(int fd);
char *read_file(const char *path);
void write_file(const char *path, const char *text);
