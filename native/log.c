// Writes and rotates a container's log. Each entry is in CRI's format: the time, the stream, F for the end of a line or
// P for a partial line, and the text.
#include "native.h"

#include <limits.h>
#include <time.h>

enum { MAX_ENTRY_BYTES = 16 << 10, MAX_PREFIX_BYTES = 64 };

static const char *path;
static int file = -1;
static off_t file_size;
// Rotated files are numbered from `oldest` to `newest`. While the `reader` process runs, it removes old files itself.
static struct {
  off_t max_bytes;
  long long max_files, oldest, newest;
  int reader;
} rotation = {.oldest = 1, .reader = -1};
// A second name for the log. `file` is open only where a hard link can't be made, and then gets a copy of each entry.
static struct {
  const char *path;
  int file;
} mirror = {.file = -1};
static char entries[128 << 10], timestamp[MAX_PREFIX_BYTES];
static size_t entries_size, timestamp_size;
static struct line {
  size_t size;
  char text[MAX_ENTRY_BYTES];
} unfinished[3];

bool reopen_log(void) {
  int reopened = path ? open(path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0640) : -1;
  if (reopened < 0) return !path;
  if (file >= 0) close(file);
  file = reopened;
  file_size = lseek(file, 0, SEEK_END);
  return true;
}

void step_log(char **args) {
  path = args[0];
  if (!reopen_log()) fatal_errno("cannot open the log %s", path);
}

void step_rotate_log(char **args) {
  rotation.max_bytes = parse_int(args[0]);
  rotation.max_files = parse_int(args[1]);
  if (!args[2] || !args[3]) return;
  int directory;
  rotation.reader = open_process(args + 2, &directory);
  close(directory);
}

void step_resume_rotation(char **args) {
  rotation.oldest = parse_int(args[0]);
  rotation.newest = parse_int(args[1]);
}

static void open_mirror(void) {
  if (mirror.file >= 0) close(mirror.file);
  bool is_linked = link(path, mirror.path) == 0;
  mirror.file = is_linked ? -1 : open(mirror.path, O_WRONLY | O_APPEND | O_CREAT | O_EXCL | O_CLOEXEC, 0640);
}

// Nothing that goes wrong with the mirror affects the log or the container.
void step_mirror_log(char **args) {
  mirror.path = args[0];
  unlink(mirror.path);
  open_mirror();
}

static const char *rotated_path(const char *base, long long index) {
  static char name[PATH_MAX + 32];
  snprintf(name, sizeof name, "%s.%lld", base, index);
  return name;
}

// One rotated file stays, so that a reader that has fallen behind can finish it.
static void rotate_mirror(void) {
  rename(mirror.path, rotated_path(mirror.path, rotation.newest));
  unlink(rotated_path(mirror.path, rotation.newest - 1));
  open_mirror();
}

// The new file is created last, because readers take its presence as the sign that the previous one is complete.
static bool rotate(void) {
  if (rename(path, rotated_path(path, rotation.newest + 1)) == 0) rotation.newest++;
  else if (errno != ENOENT) return false;
  bool is_read = rotation.reader >= 0 && poll(&(struct pollfd){rotation.reader, POLLIN, 0}, 1, 0) < 1;
  while (!is_read && rotation.newest - rotation.oldest + 1 >= rotation.max_files)
    unlink(rotated_path(path, rotation.oldest++));
  if (!reopen_log()) return false;
  if (mirror.path) rotate_mirror();
  return true;
}

static bool make_room(void) {
  bool is_full = rotation.max_bytes > 0 && file_size > 0 && file_size + (off_t)entries_size > rotation.max_bytes;
  return !is_full || rotate();
}

// On a full disk the output is dropped and the container keeps running. A partly written entry is truncated away, so
// that it does not corrupt the next one.
static size_t append_entries(int target, size_t size) {
  ssize_t written = size > 0 ? write(target, entries, size) : 0;
  if (written > 0 && (size_t)written < size) {
    const char *last = memrchr(entries, '\n', written);
    off_t partial = entries + written - (last ? last + 1 : entries);
    if (ftruncate(target, lseek(target, 0, SEEK_END) - partial) < 0) write_all(target, "\n", 1);
    else written -= partial;
  }
  return written > 0 ? written : 0;
}

static void write_entries(void) {
  size_t written = entries_size > 0 && make_room() ? append_entries(file, entries_size) : 0;
  if (mirror.file >= 0) append_entries(mirror.file, written);
  file_size += written;
  entries_size = 0;
}

static void update_timestamp(void) {
  struct timespec now;
  struct tm utc;
  clock_gettime(CLOCK_REALTIME, &now);
  gmtime_r(&now.tv_sec, &utc);
  timestamp_size = sprintf(timestamp, "%04d-%02d-%02dT%02d:%02d:%02d.%09ldZ", utc.tm_year + 1900, utc.tm_mon + 1,
                           utc.tm_mday, utc.tm_hour, utc.tm_min, utc.tm_sec, now.tv_nsec);
}

// Appends one entry, which holds the stream's unfinished line followed by `text`.
static void add_entry(int stream, bool full, const char *text, size_t size) {
  struct line *line = &unfinished[stream];
  if (entries_size + MAX_PREFIX_BYTES + line->size + size > sizeof entries) write_entries();
  char *end = mempcpy(entries + entries_size, timestamp, timestamp_size);
  end = mempcpy(end, stream == STDOUT_FILENO ? " stdout " : " stderr ", 8);
  end = mempcpy(end, full ? "F " : "P ", 2);
  end = mempcpy(mempcpy(end, line->text, line->size), text, size);
  // A terminal ends its lines with a carriage return that the program never wrote.
  if (full && streams.terminal && end[-1] == '\r') end--;
  *end++ = '\n';
  entries_size = end - entries;
  line->size = 0;
}

void log_output(int stream, const char *data, size_t size) {
  if (file < 0) return;
  struct line *line = &unfinished[stream];
  update_timestamp();
  while (size > 0) {
    size_t room = MAX_ENTRY_BYTES - line->size, taken = size;
    const char *newline = memchr(data, '\n', size <= room ? size : room + 1);
    if (newline) {
      add_entry(stream, true, data, newline - data);
      taken = newline - data + 1;
    } else if (size > room) {
      add_entry(stream, false, data, taken = room);
    } else {
      memcpy(line->text + line->size, data, size);
      line->size += size;
    }
    data += taken;
    size -= taken;
  }
  write_entries();
}

bool log_has_unfinished_line(void) {
  return unfinished[1].size > 0 || unfinished[2].size > 0;
}

void flush_log(void) {
  update_timestamp();
  for (int stream = 1; stream < 3; stream++)
    if (unfinished[stream].size > 0) add_entry(stream, false, "", 0);
  write_entries();
}
