#include "harness.h"

// Makes ./root the root. It holds the file `secret`, and so does the directory above it.
static void set_up(void) {
  mkdir("root", 0755);
  write_file("secret", "out");
  write_file("root/secret", "in");
  target_proc = AT_FDCWD;
  step_root(WORDS("root"));
}

static char *reply_to(step_function *step, char *path) {
  int replies = connect_control();
  step(WORDS(path));
  close(control);
  return read_to_end(replies);
}

TEST(no_path_leads_out_of_the_root) {
  set_up();
  CHECK(symlink("../secret", "root/relative") == 0 && symlink("/secret", "root/absolute") == 0);
  for (char **path = WORDS("../secret", "/../../secret", "relative", "absolute"); *path; path++)
    CHECK_TEXT(reply_to(step_read, *path), "value 696e\n");
}

TEST(the_target_of_a_dangling_symlink_is_created_inside_the_root) {
  set_up();
  CHECK(symlink("../a/b", "root/link") == 0);
  step_mkdir(WORDS("/link/c"));
  CHECK(access("root/a/b/c", F_OK) == 0 && access("a", F_OK) < 0);
}

TEST(a_loop_of_symlinks_is_an_error) {
  set_up();
  CHECK(symlink("loop", "root/loop") == 0);
  CHECK(create_in_root(&root, "/loop/a", S_IFDIR) < 0 && errno == ELOOP);
}

TEST(a_missing_file_reads_as_empty) {
  set_up();
  CHECK_TEXT(reply_to(step_read, "/missing"), "value \n");
  CHECK_TEXT(reply_to(step_read, "/secret/below"), "value \n");
}

TEST(a_fifo_or_a_huge_file_is_not_read) {
  set_up();
  CHECK(mkfifo("root/fifo", 0644) == 0 && truncate("root/secret", (8 << 20) + 1) == 0);
  CHECK_FATAL(step_read(WORDS("/fifo")), "/fifo is not a regular file");
  CHECK_FATAL(step_read(WORDS("/secret")), "/secret is larger than 8 MiB");
}

TEST(a_lock_is_taken_once) {
  set_up();
  CHECK_TEXT(reply_to(step_lock, "/new/lock"), "value taken\n");
  CHECK_TEXT(reply_to(step_lock, "/new/lock"), "value busy\n");
}
