// With no argument, lists the tests. With the name of one, runs it.
#include "harness.h"

static struct {
  const char *name;
  void (*run)(void);
} tests[128];
static size_t test_count;

void register_test(const char *name, void (*run)(void)) {
  tests[test_count].name = name;
  tests[test_count++].run = run;
}

void check_failed(const char *file, int line, const char *what, const char *actual) {
  fprintf(stderr, "%s:%d: expected %s%s%s\n", file, line, what, *actual ? ", got " : "", actual);
  _exit(2);
}

void check_text(const char *file, int line, const char *actual, const char *expected) {
  if (strcmp(actual, expected)) check_failed(file, line, expected, *actual ? actual : "nothing");
}

int connect_control(void) {
  int ends[2];
  CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
  control = ends[0];
  return ends[1];
}

char *read_to_end(int fd) {
  char *text, chunk[4096];
  size_t size;
  FILE *memory = open_memstream(&text, &size);
  for (ssize_t got; (got = read(fd, chunk, sizeof chunk)) > 0;) fwrite(chunk, 1, got, memory);
  fclose(memory);
  close(fd);
  return text;
}

char *read_file(const char *path) {
  int fd = open(path, O_RDONLY);
  CHECK(fd >= 0);
  return read_to_end(fd);
}

void write_file(const char *path, const char *text) {
  int fd = creat(path, 0644);
  CHECK(fd >= 0 && write_all(fd, text, strlen(text)));
  close(fd);
}

int main(int argc, char **argv) {
  control = STDERR_FILENO;
  for (size_t i = 0; i < test_count; i++) {
    if (argc == 1) puts(tests[i].name);
    else if (!strcmp(argv[1], tests[i].name)) return tests[i].run(), 0;
  }
  return argc > 1;
}
