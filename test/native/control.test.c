#include "harness.h"

static char calls[256];

static void record(char **args) {
  strcat(calls, "(");
  for (; *args; args++) strcat(strcat(calls, *args), args[1] ? "," : "");
  strcat(calls, ")");
}

static const struct step STEPS[] = {{"any", 0, record}, {"two", 2, record}};

static void run(char **words) {
  run_steps(words, STEPS, LENGTH(STEPS));
}

// Has `control` read these bytes, and then the end of the stream.
static void feed(uint32_t length, const char *bytes, size_t size) {
  int lxpod = connect_control();
  write_all(lxpod, &length, sizeof length);
  write_all(lxpod, bytes, size);
  close(lxpod);
}

TEST(a_request_keeps_empty_words_and_any_other_bytes) {
  send_words(connect_control(), WORDS("a b\n", "", "\xff"));
  char **words = receive_words();
  CHECK_TEXT(words[0], "a b\n");
  CHECK_TEXT(words[1], "");
  CHECK_TEXT(words[2], "\xff");
  CHECK(words[3] == NULL);
}

TEST(a_last_word_without_its_nul_is_terminated) {
  feed(4, "a\0bc", 4);
  char **words = receive_words();
  CHECK_TEXT(words[1], "bc");
  CHECK(words[2] == NULL);
}

TEST(no_part_of_a_truncated_request_is_returned) {
  feed(10, "1\0any\0", 6);
  CHECK(receive_words() == NULL);
}

TEST(an_oversized_request_is_refused_before_it_is_read) {
  CHECK_FATAL((write_all(replies_, &(uint32_t){UINT32_MAX}, 4), receive_words()), "a request is larger than 256 MiB");
}

TEST(each_step_receives_only_its_own_arguments) {
  run(WORDS("1", "any", "3", "two", "1", "any", "2", "any", "x"));
  CHECK_TEXT(calls, "()(1,any)(x)");
}

TEST(a_malformed_step_is_refused) {
  CHECK_FATAL(run(WORDS("0")), "a step is empty");
  CHECK_FATAL(run(WORDS("-1", "any")), "a step is empty");
  CHECK_FATAL(run(WORDS("2", "any")), "a step is cut short");
  CHECK_FATAL(run(WORDS("4294967297", "any")), "a step is cut short");
  CHECK_FATAL(run(WORDS("any")), "any is not a number");
  CHECK_FATAL(run(WORDS("1", "other")), "unknown step other");
  CHECK_FATAL(run(WORDS("2", "two", "x")), "the step two lacks arguments");
}

TEST(an_integer_is_parsed_whole_or_refused) {
  CHECK(parse_int("-12") == -12);
  CHECK(parse_int("9223372036854775807") == INT64_MAX);
  CHECK_FATAL(parse_int("9223372036854775808"), "9223372036854775808 is not a number");
  CHECK_FATAL(parse_int("12x"), "12x is not a number");
  CHECK_FATAL(parse_int(""), " is not a number");
}

TEST(a_flag_matches_only_a_whole_item) {
  CHECK(has_flag("ro,try-idmap", "ro") && has_flag("ro,try-idmap", "try-idmap"));
  CHECK(!has_flag("ro,try-idmap", "idmap") && !has_flag("ro", "r") && !has_flag("", "ro"));
}

TEST(a_signal_is_reported_as_a_shell_reports_it) {
  int replies = connect_control();
  reply_with_status(W_EXITCODE(3, 0));
  reply_with_status(W_EXITCODE(0, SIGKILL));
  close(control);
  CHECK_TEXT(read_to_end(replies), "value 3\nvalue 137\n");
}
