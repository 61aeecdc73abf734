#include "output_folder.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "npy.h"

typedef struct file_name {
  char text[32];
} file_name;

static file_name numbered(size_t index, const char *suffix) {
  file_name name;
  snprintf(name.text, sizeof name.text, "%zu.%s", index, suffix);
  return name;
}

static bool cannot_write(const char *path) {
  return FAIL("cannot write to %s: %s", path, strerror(errno));
}

/* Whether the folder, or else the nearest parent that exists, takes new files. */
static bool check_writable(const char *path) {
  char *nearest = format_text("%s%s/", *path == '/' ? "" : "./", path);
  int result = 0;
  while ((result = access(nearest, W_OK | X_OK)) != 0 && errno == ENOENT) {
    /* Making "absent/.." would lead to a folder that has not been checked. */
    char *last = memrchr(nearest, '/', strlen(nearest) - 1);
    if (!last || !strcmp(last, "/../")) break;
    last[1] = '\0';
  }
  bool ok = result == 0 || cannot_write(path);
  free(nearest);
  return ok;
}

static bool check_item(DIR *folder, const char *path, const char *name, size_t output_count,
                       const array_source *inputs, const array_source *expected) {
  size_t index = strtoull(name, NULL, 10);
  struct stat status;
  if (strcmp(name, numbered(index, "npy").text) != 0 ||
      fstatat(dirfd(folder), name, &status, AT_SYMLINK_NOFOLLOW) != 0) {
    return true;
  }
  if (index >= output_count) {
    return FAIL(
        "%s already holds %s, which would be left among this program's %zu output%s; "
        "remove it or choose another --output-dir",
        path, name, output_count, plural(output_count));
  }
  if (S_ISDIR(status.st_mode)) return FAIL("cannot write %s in %s: it is a folder", name, path);
  if (source_uses(inputs, &status) || source_uses(expected, &status)) {
    return FAIL("output %zu would replace %s in %s, which this run reads", index, name, path);
  }
  return true;
}

bool output_folder_check(const char *path, size_t output_count, const array_source *inputs,
                         const array_source *expected) {
  if (!check_writable(path)) return false;
  struct stat status;
  if (stat(path, &status) != 0) return true;
  if (source_uses(inputs, &status) || source_uses(expected, &status)) {
    return FAIL("%s is the folder of %s; choose another --output-dir", path,
                source_uses(inputs, &status) ? "inputs" : "expected outputs");
  }
  DIR *folder = opendir(path);
  if (!folder) return cannot_write(path);
  bool ok = true;
  for (const struct dirent *item; ok && (item = readdir(folder));) {
    ok = check_item(folder, path, item->d_name, output_count, inputs, expected);
  }
  closedir(folder);
  return ok;
}

/* ---- Writing. Files are staged in a hidden subfolder, then renamed into place. ---- */

enum { WRITE_STEP = 4 << 20 }; /* Short enough for an interrupt to act at once. */

static const int stop_signals[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT};
static volatile sig_atomic_t caught_signal;

static void note_signal(int number) { caught_signal = number; }

/* Leaves alone any signal that is ignored, as under nohup. */
static void replace_handlers(sighandler_t old_handler, sighandler_t new_handler) {
  for (size_t i = 0; i < sizeof stop_signals / sizeof *stop_signals; i++) {
    struct sigaction action;
    if (sigaction(stop_signals[i], NULL, &action) == 0 && action.sa_handler == old_handler) {
      action.sa_handler = new_handler;
      sigaction(stop_signals[i], &action, NULL);
    }
  }
}

static bool write_bytes(int file, const unsigned char *bytes, size_t size) {
  for (size_t done = 0; done < size;) {
    ssize_t length = write(file, bytes + done, size - done < WRITE_STEP ? size - done : WRITE_STEP);
    if (caught_signal) errno = EINTR;
    if (length < 0 || caught_signal) return false;
    done += length;
  }
  return true;
}

static bool stage_array(int staging, size_t index, const host_array *array) {
  int file = openat(staging, numbered(index, "new").text, O_WRONLY | O_CREAT | O_CLOEXEC, 0666);
  if (file < 0) return false;
  storage header = npy_make_header(array);
  /* Only a hint: where it works, writing a large file is several times faster. */
  if (host_array_size(array) > WRITE_STEP) {
    (void)fallocate(file, 0, 0, (off_t)(header.size + host_array_size(array)));
  }
  bool ok = write_bytes(file, header.bytes, header.size) &&
            write_bytes(file, array->data, host_array_size(array));
  storage_release(&header);
  return close(file) == 0 && ok;
}

static bool move(int from, const char *from_suffix, int to, const char *to_suffix, size_t index) {
  return renameat(from, numbered(index, from_suffix).text, to, numbered(index, to_suffix).text) ==
         0;
}

/* Keeps each file that it replaces until all are in place, so that it can put them back. */
static bool publish(const char *path, int folder, int staging, size_t count) {
  size_t done = 0;
  while (done < count && (move(folder, "npy", staging, "old", done) || errno == ENOENT) &&
         move(staging, "new", folder, "npy", done)) {
    done++;
  }
  if (done == count) {
    for (size_t i = 0; i < count; i++) unlinkat(staging, numbered(i, "old").text, 0);
    return true;
  }
  cannot_write(path);
  for (size_t i = 0; i <= done; i++) {
    if (i < done) unlinkat(folder, numbered(i, "npy").text, 0);
    move(staging, "old", folder, "npy", i);
  }
  return false;
}

static bool write_arrays(const char *path, const host_array *outputs, size_t count) {
  char *staging_path = format_text("%s/.xlagpu-XXXXXX", path);
  bool made = mkdtemp(staging_path);
  int staging = made ? open(staging_path, O_PATH | O_CLOEXEC) : -1;
  int folder = staging >= 0 ? open(path, O_PATH | O_CLOEXEC) : -1;
  bool ok = folder >= 0;
  for (size_t i = 0; ok && i < count; i++) ok = stage_array(staging, i, &outputs[i]);
  ok = ok ? publish(path, folder, staging, count) : cannot_write(path);

  if (folder >= 0) close(folder);
  if (staging >= 0) {
    for (size_t i = 0; !ok && i < count; i++) unlinkat(staging, numbered(i, "new").text, 0);
    close(staging);
  }
  if (made) rmdir(staging_path);
  free(staging_path);
  return ok;
}

/* Makes the folders of `path` from offset `start` on, and removes them again if writing fails. */
static bool make_folders_and_write(const char *path, size_t start, const host_array *outputs,
                                   size_t count) {
  if (!path[start]) return write_arrays(path, outputs, count);
  size_t end = start + 1 + strcspn(path + start + 1, "/");
  char *folder = format_text("%.*s", (int)end, path);
  bool made = mkdir(folder, 0777) == 0;
  bool ok = made || errno == EEXIST ? make_folders_and_write(path, end, outputs, count)
                                    : cannot_write(folder);
  if (made && !ok) rmdir(folder);
  free(folder);
  return ok;
}

bool output_folder_write(const char *path, const host_array *outputs, size_t count) {
  signal(SIGXFSZ, SIG_IGN); /* A limit on file size then acts as a full disk does. */
  replace_handlers(SIG_DFL, note_signal);
  bool ok = make_folders_and_write(path, 0, outputs, count);
  replace_handlers(note_signal, SIG_DFL);
  if (caught_signal) raise(caught_signal);
  return ok;
}
