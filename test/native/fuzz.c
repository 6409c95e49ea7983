// A seeded fuzzer for the request parser: `fuzz SEED ROUNDS`. Each round builds a valid request and damages most of
// them. The parser must run exactly the steps that the bytes spell, or else reply with an error. A sanitizer catches
// the rest. It is linked with --wrap=_exit, so that an error ends the round and not the process.
#include "../../native/native.h"

#include <setjmp.h>
#include <sys/mman.h>

static char request[4096];
static size_t request_size, cursor, steps_run;
static long round_number;
static jmp_buf on_error;

static void check(bool condition, const char *what) {
  if (condition) return;
  fprintf(stderr, "round %ld: %s\n", round_number, what);
  abort();
}

_Noreturn void __wrap__exit(int status) {
  check(status == 1, "the exit status is not 1");
  longjmp(on_error, 1);
}

static const char *next_word(void) {
  check(cursor < request_size, "a step has read past the request");
  const char *word = request + cursor;
  cursor += strlen(word) + 1;
  return word;
}

// Compares what a step received with the request's own bytes.
static void compare(const char *name, int min_args, char **args) {
  long long count = atoll(next_word());
  check(!strcmp(next_word(), name), "the wrong step has run");
  check(count > min_args, "a step has too few arguments");
  for (long long i = 1; i < count; i++, args++) check(*args && !strcmp(next_word(), *args), "an argument differs");
  check(!*args, "a step sees words that are not its own");
  steps_run++;
}

static void step_any(char **args) {
  compare("any", 0, args);
}

static void step_two(char **args) {
  compare("two", 2, args);
}

static const struct step STEPS[] = {{"any", 0, step_any}, {"two", 2, step_two}};

static const char *random_word(void) {
  static const char *const WORDS[] = {"",   "any", "two",  "0",          "1",          "2",    "3",
                                      "-1", "+2",  "%s%n", "4294967297", "2147483648", "a\nb", "99999999999999999999"};
  return WORDS[random() % LENGTH(WORDS)];
}

static void insert(size_t at, const void *bytes, size_t size) {
  memmove(request + at + size, request + at, request_size - at);
  memcpy(request + at, bytes, size);
  request_size += size;
}

static void append_word(const char *word) {
  insert(request_size, word, strlen(word) + 1);
}

// Returns the number of steps.
static size_t generate(void) {
  size_t step_count = random() % 6;
  request_size = 0;
  for (size_t i = 0; i < step_count; i++) {
    const struct step *step = &STEPS[random() % LENGTH(STEPS)];
    int arg_count = step->min_args + random() % 5;
    append_word((char[]){'1' + arg_count, 0});
    append_word(step->name);
    while (arg_count-- > 0) append_word(random_word());
  }
  return step_count;
}

static void damage(void) {
  size_t at = random() % (request_size + 1);
  const char *word = random_word();
  switch (random() % 4) {
  case 0:
    request[at] = random() % 2 ? random() : 0;
    break;
  case 1:
    insert(at, word, strlen(word) + random() % 2);
    break;
  case 2:
    if (at < request_size) memmove(request + at, request + at + 1, --request_size - at);
    break;
  default:
    request_size = at;
  }
}

// Puts the request in `control`, after its length. Returns the offset at which a reply will start.
static off_t send_request(uint32_t length) {
  check(ftruncate(control, 0) == 0 && pwrite(control, &length, sizeof length, 0) > 0, "cannot write the length");
  check(pwrite(control, request, request_size, sizeof length) >= 0, "cannot write the request");
  lseek(control, 0, SEEK_SET);
  if (length < request_size) request_size = length;
  request[request_size] = '\0';
  return sizeof length + (length == request_size ? length : 0);
}

enum outcome { ACCEPTED, REFUSED, TRUNCATED };

static enum outcome parse(void) {
  static char **words;
  if (words) free(words[0]), free(words);
  words = NULL;
  cursor = steps_run = 0;
  if (setjmp(on_error)) return REFUSED;
  if (!(words = receive_words())) return TRUNCATED;
  run_steps(words, STEPS, LENGTH(STEPS));
  return ACCEPTED;
}

int main(int argc, char **argv) {
  check(argc == 3, "usage: fuzz SEED ROUNDS");
  srandom(atol(argv[1]));
  control = memfd_create("control", 0);
  long counts[3] = {0};
  for (long rounds = atol(argv[2]); round_number < rounds; round_number++) {
    size_t step_count = generate();
    int damages = random() % 4;
    for (int i = 0; i < damages; i++) damage();
    uint32_t length = request_size;
    if (damages > 0 && random() % 8 == 0) length = random() % 16 ? random() % (length + 9) : ~(random() % 1000);
    off_t reply_offset = send_request(length);

    enum outcome outcome = parse();
    counts[outcome]++;
    char reply[7] = "";
    if (outcome == REFUSED) check(pread(control, reply, 6, reply_offset) == 6 && !strcmp(reply, "error "), "no error");
    if (outcome == ACCEPTED) check(cursor >= request_size, "a part of the request was ignored");
    if (outcome == TRUNCATED) check(length > request_size, "a whole request was dropped");
    if (damages == 0) check(outcome == ACCEPTED && steps_run == step_count, "a valid request was not run");
  }
  printf("{\"accepted\": %ld, \"refused\": %ld, \"truncated\": %ld}\n", counts[0], counts[1], counts[2]);
}
