#include "harness.h"

#include <sys/resource.h>

enum { TIMESTAMP_BYTES = sizeof "2006-01-02T15:04:05.000000000Z", MAX_ENTRY_BYTES = 16 << 10 };

static void print(int stream, const char *text) {
  log_output(stream, text, strlen(text));
}

// A log's entries without their timestamps.
static char *entries_in(const char *path) {
  char *text = read_file(path), *entries = calloc(strlen(text) + 1, 1), *end = entries;
  for (char *line; (line = strsep(&text, "\n")) && *line;) end += sprintf(end, "%s\n", line + TIMESTAMP_BYTES);
  return entries;
}

TEST(lines_are_assembled_for_each_stream) {
  step_log(WORDS("log"));
  print(1, "hel");
  print(2, "oops\n\n");
  print(1, "lo\nprompt");
  CHECK(log_has_unfinished_line());
  flush_log();
  CHECK_TEXT(entries_in("log"), "stderr F oops\nstderr F \nstdout F hello\nstdout P prompt\n");
}

TEST(only_a_terminal_loses_its_carriage_returns) {
  step_log(WORDS("log"));
  print(1, "pipe\r\n");
  streams.terminal = true;
  print(1, "terminal\r\n");
  CHECK_TEXT(entries_in("log"), "stdout F pipe\r\nstdout F terminal\n");
}

TEST(output_survives_any_split_into_reads_and_lines) {
  static char output[1 << 21], joined[sizeof output];
  const int line_lengths[] = {0, 1, 80, MAX_ENTRY_BYTES - 1, MAX_ENTRY_BYTES, MAX_ENTRY_BYTES + 1, 100000};
  srandom(1);
  size_t size = 0;
  while (size < sizeof output / 2) {
    for (int left = line_lengths[random() % LENGTH(line_lengths)]; left > 0; left--) output[size++] = 'a' + left % 26;
    for (int left = random() % 2 ? 1 : 5000; left > 0; left--) output[size++] = '\n';
  }
  step_log(WORDS("log"));
  for (size_t at = 0, count; at < size; at += count) {
    count = 1 + random() % (1 << random() % 17);
    log_output(1, output + at, count < size - at ? count : size - at);
  }

  char *entries = entries_in("log"), *end = joined;
  for (char *entry; (entry = strsep(&entries, "\n")) && *entry;) {
    const char *text = entry + strlen("stdout F ");
    CHECK(strlen(text) <= MAX_ENTRY_BYTES);
    end = stpcpy(stpcpy(end, text), text[-2] == 'F' ? "\n" : "");
  }
  CHECK(!strcmp(joined, output));
}

TEST(rotation_keeps_the_newest_files) {
  step_log(WORDS("log"));
  step_rotate_log(WORDS("50", "3"));
  for (char **line = WORDS("1\n", "2\n", "3\n", "4\n"); *line; line++) print(1, *line);
  CHECK(access("log.1", F_OK) < 0);
  CHECK_TEXT(entries_in("log.2"), "stdout F 2\n");
  CHECK_TEXT(entries_in("log.3"), "stdout F 3\n");
  CHECK_TEXT(entries_in("log"), "stdout F 4\n");
}

static void check_mirror(const char *mirror) {
  step_log(WORDS("log"));
  step_rotate_log(WORDS("50", "5"));
  step_mirror_log(WORDS((char *)mirror));
  for (char **line = WORDS("1\n", "2\n", "3\n"); *line; line++) print(1, *line);
  char rotated[64];
  sprintf(rotated, "%s.1", mirror);
  CHECK(access(rotated, F_OK) < 0);
  sprintf(rotated, "%s.2", mirror);
  CHECK_TEXT(entries_in(rotated), "stdout F 2\n");
  CHECK_TEXT(entries_in(mirror), "stdout F 3\n");
  unlink(rotated);
  unlink(mirror);
  print(1, "4\n");
  CHECK_TEXT(entries_in("log.3"), "stdout F 3\n");
  CHECK_TEXT(entries_in("log"), "stdout F 4\n");
  unlink(mirror);
}

TEST(a_mirror_is_rotated_and_the_log_outlives_it) {
  check_mirror("mirror");
}

TEST(a_mirror_works_on_another_file_system) {
  char mirror[32];
  sprintf(mirror, "/dev/shm/mirror-%d", getpid());
  check_mirror(mirror);
}

TEST(a_full_disk_leaves_no_partial_entry) {
  signal(SIGXFSZ, SIG_IGN);
  CHECK(setrlimit(RLIMIT_FSIZE, &(struct rlimit){70, RLIM_INFINITY}) == 0);
  step_log(WORDS("log"));
  print(1, "fits\ndoes not fit\n");
  CHECK(setrlimit(RLIMIT_FSIZE, &(struct rlimit){RLIM_INFINITY, RLIM_INFINITY}) == 0);
  print(1, "later\n");
  CHECK_TEXT(entries_in("log"), "stdout F fits\nstdout F later\n");
}
