// The control socket's protocol. A request is a 32-bit length, followed by that many bytes of NUL-terminated words. The
// words form steps: a count of words, then the step's name and its arguments. Replies are lines: `value TEXT` from a
// step, then `done`. `error TEXT` is always the last reply, and its text runs to the end of the stream.
#include "native.h"

#include <stdarg.h>

enum { MAX_FILE_BYTES = 8 << 20, MAX_REQUEST_BYTES = 256 << 20 };

int control = 3;

bool write_all(int fd, const void *data, size_t size) {
  for (const char *rest = data; size > 0;) {
    ssize_t written = write(fd, rest, size);
    if (written < 0) return false;
    rest += written;
    size -= written;
  }
  return true;
}

static bool read_all(int fd, void *data, size_t size) {
  for (char *rest = data; size > 0;) {
    ssize_t got = read(fd, rest, size);
    if (got <= 0) return false;
    rest += got;
    size -= got;
  }
  return true;
}

void reply(const char *format, ...) {
  va_list args;
  va_start(args, format);
  vdprintf(control, format, args);
  va_end(args);
}

static _Noreturn void report(const char *format, va_list args, const char *cause) {
  char message[2048];
  vsnprintf(message, sizeof message, format, args);
  reply("error %s%s%s\n", message, *cause ? ": " : "", cause);
  _exit(1);
}

void fatal_errno(const char *format, ...) {
  va_list args;
  va_start(args, format);
  report(format, args, strerror(errno));
}

void fatal(const char *format, ...) {
  va_list args;
  va_start(args, format);
  report(format, args, "");
}

// Replies with an exit code as a shell would report it.
void reply_with_status(int status) {
  reply("value %d\n", WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status));
}

// Replies with the whole content of a file, in hexadecimal.
void reply_with_file(int fd, const char *name) {
  off_t end = MUST(lseek(fd, 0, SEEK_END), "cannot read %s", name);
  if (end > MAX_FILE_BYTES) fatal("%s is larger than %d MiB", name, MAX_FILE_BYTES >> 20);
  reply("value ");
  unsigned char data[4096];
  char hex[2 * sizeof data];
  for (off_t at = 0, size; at < end && (size = pread(fd, data, sizeof data, at)) > 0; at += size) {
    for (int i = 0; i < 2 * size; i++) hex[i] = "0123456789abcdef"[i % 2 ? data[i / 2] & 15 : data[i / 2] >> 4];
    write_all(control, hex, 2 * size);
  }
  reply("\n");
}

// Reads one request, or returns NULL at the end of the stream. The words are never freed, so steps may keep them.
char **receive_words(void) {
  uint32_t size;
  if (!read_all(control, &size, sizeof size)) return NULL;
  if (size > MAX_REQUEST_BYTES) fatal("a request is larger than %d MiB", MAX_REQUEST_BYTES >> 20);
  char *text = calloc(size + 1, 1);
  if (!text) fatal_errno("cannot read a request");
  if (!read_all(control, text, size)) return NULL;
  size_t count = 0;
  for (char *word = text; word < text + size; word += strlen(word) + 1) count++;
  char **words = calloc(count + 1, sizeof *words);
  if (!words) fatal_errno("cannot read a request");
  for (size_t i = 0; i < count; i++, text += strlen(text) + 1) words[i] = text;
  return words;
}

static void run_step(char **words, long long count, const struct step *step) {
  if (count - 1 < step->min_args) fatal("the step %s lacks arguments", words[0]);
  // The next step's first word makes way for the NULL that ends this step's arguments.
  char *next = words[count];
  words[count] = NULL;
  step->run(words + 1);
  words[count] = next;
}

// Runs the steps of one request in order, looking each up in `steps` by its name.
void run_steps(char **words, const struct step *steps, size_t step_count) {
  while (*words) {
    long long count = parse_int(*words++);
    if (count < 1) fatal("a step is empty");
    for (long long i = 0; i < count; i++)
      if (!words[i]) fatal("a step is cut short");
    const struct step *step = steps;
    while (step < steps + step_count && strcmp(step->name, words[0])) step++;
    if (step == steps + step_count) fatal("unknown step %s", words[0]);
    run_step(words, count, step);
    words += count;
  }
}

// Sends a request to a container's init process.
void send_words(int fd, char **words) {
  uint32_t size = 0;
  for (char **word = words; *word; word++) size += strlen(*word) + 1;
  char *message = malloc(sizeof size + size);
  if (!message) fatal_errno("cannot write a request");
  char *end = mempcpy(message, &size, sizeof size);
  for (char **word = words; *word; word++) end = stpcpy(end, *word) + 1;
  if (!write_all(fd, message, end - message)) fatal_errno("the container's first process is gone");
  free(message);
}

// Waits for another process to finish its steps. If it reports an error, passes the error on and exits. A successful
// exec closes the socket without a reply.
void await_reply(int fd) {
  char text[4096];
  ssize_t size = read(fd, text, sizeof text);
  if (size <= 0 || text[0] != 'e') return;
  write_all(control, text, size);
  _exit(1);
}

long long parse_int(const char *text) {
  char *end;
  errno = 0;
  long long value = strtoll(text, &end, 10);
  if (errno || end == text || *end) fatal("%s is not a number", text);
  return value;
}

// Whether a comma-separated list contains the flag.
bool has_flag(const char *flags, const char *flag) {
  while (*flags) {
    size_t size = strcspn(flags, ",");
    if (size == strlen(flag) && !strncmp(flags, flag, size)) return true;
    flags += size + (flags[size] == ',');
  }
  return false;
}
