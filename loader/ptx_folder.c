/* Finds PTX for the modules that have only a cubin: in the export, or in a folder. */
#include <dirent.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "loader/ptx_check.h"
#include "loader/ptx_pairing.h"

#define DUMP_PREFIX "module_"

/* The folder's files, sorted, so that those of one dumped module are neighbours. */
typedef struct listing {
  const char *folder;
  struct dirent **entries;
  size_t count;
} listing;

/* The best outcome so far, over the sets of files. */
typedef struct choice {
  xlagpu_pairing pairing;
  xlagpu_span set;
  bool found;
  xlagpu_error *reason;
} choice;

static bool is_ptx(const char *name) {
  return xlagpu_span_ends_with(xlagpu_span_of(name), XLAGPU_SPAN(".ptx"));
}

static int is_wanted(const struct dirent *entry) {
  xlagpu_span name = xlagpu_span_of(entry->d_name);
  bool is_hlo = xlagpu_span_ends_with(name, XLAGPU_SPAN("gpu_after_optimizations.txt"));
  return entry->d_name[0] != '.' && (is_hlo || is_ptx(entry->d_name));
}

/* XLA names a module's files module_NUMBER.NAME.*. All other files make up one set, named "". */
static xlagpu_span set_of(const char *file_name) {
  xlagpu_span set = xlagpu_span_of(file_name);
  const char *dot = strchr(file_name, '.');
  bool is_dumped =
      dot && xlagpu_span_starts_with(set, XLAGPU_SPAN(DUMP_PREFIX)) && (dot = strchr(dot + 1, '.'));
  set.size = is_dumped ? dot - file_name : 0;
  return set;
}

static int compare_entries(const struct dirent **left, const struct dirent **right) {
  int by_set = !set_of((*right)->d_name).size - !set_of((*left)->d_name).size;
  return by_set ? by_set : strcmp((*left)->d_name, (*right)->d_name);
}

/* Copied, since a process can map fewer files than a large program has kernels. */
static xlagpu_error *read_file(const char *folder, const char *name, xlagpu_arena *arena,
                               xlagpu_named_text *out_file) {
  char *path;
  if (asprintf(&path, "%s/%s", folder, name) < 0) return xlagpu_error_out_of_memory();
  xlagpu_storage storage = {0};
  xlagpu_span text;
  xlagpu_error *error = xlagpu_storage_map(&storage, path, &text);
  if (!error) {
    *out_file =
        (xlagpu_named_text){name, {xlagpu_arena_copy(arena, text.data, text.size), text.size}};
    if (!out_file->text.data) error = xlagpu_error_out_of_memory();
  }
  xlagpu_storage_release(&storage);
  free(path);
  return error ? xlagpu_error_wrap(error, "%s", name) : NULL;
}

static xlagpu_error *pair_set(xlagpu_loader *loader, const listing *files, size_t first, size_t end,
                              xlagpu_arena *arena, xlagpu_pairing *out_pairing) {
  xlagpu_named_text *texts = XLAGPU_ARENA_NEW(arena, xlagpu_named_text, end - first), hlo = {0};
  if (!texts) return xlagpu_error_out_of_memory();
  size_t count = 0;
  for (size_t i = first; i < end; i++) {
    const char *name = files->entries[i]->d_name;
    xlagpu_error *error =
        read_file(files->folder, name, arena, is_ptx(name) ? &texts[count++] : &hlo);
    /* A folder or a pipe with such a name is a stray, and reads as empty. */
    if (error && xlagpu_error_status(error) != XLAGPU_INVALID_ARGUMENT) return error;
    xlagpu_error_destroy(error);
  }
  XLAGPU_RETURN_IF_ERROR(xlagpu_ptx_pair(loader, texts, count, false, arena, out_pairing));
  xlagpu_error *error = xlagpu_check_dumped_hlo(loader, hlo.text);
  if (loader->hlo && hlo.text.size) out_pairing->is_unconfirmed = false;
  return error ? xlagpu_error_wrap(error, "%s is of another program", hlo.name) : NULL;
}

static xlagpu_error *consider_set(xlagpu_loader *loader, const listing *files, size_t first,
                                  size_t end, choice *best) {
  xlagpu_span set = set_of(files->entries[first]->d_name);
  xlagpu_arena arena = {0};
  xlagpu_pairing pairing = {0};
  xlagpu_error *error = pair_set(loader, files, first, end, &arena, &pairing);
  if (!error && !best->found) {
    error = xlagpu_pairing_apply(loader, &pairing, false);
    best->found = true;
    best->set = set;
  } else if (!error && !xlagpu_pairing_is_applied(loader, &pairing)) {
    error = XLAGPU_INVALID("%.*s.* and %s both fit, but differ; keep only the files of one",
                           (int)best->set.size, best->set.data, files->entries[first]->d_name);
  } else if (error && xlagpu_error_status(error) != XLAGPU_RESOURCE_EXHAUSTED) {
    /* The set that came closest tells the user the most. */
    bool is_closer = !best->reason || pairing.progress > best->pairing.progress;
    xlagpu_error_destroy(is_closer ? best->reason : error);
    if (is_closer) {
      best->reason = error;
      best->pairing.progress = pairing.progress;
    }
    error = NULL;
  }
  xlagpu_arena_release(&arena);
  return error;
}

static xlagpu_error *choose_set(xlagpu_loader *loader, const listing *files) {
  choice best = {0};
  xlagpu_error *error = NULL;
  for (size_t first = 0, end = 0; first < files->count && !error; first = end) {
    xlagpu_span set = set_of(files->entries[first]->d_name);
    while (end < files->count && xlagpu_span_equals(set, set_of(files->entries[end]->d_name)))
      end++;
    error = consider_set(loader, files, first, end, &best);
  }
  if (!error && !best.found)
    return best.reason ? best.reason : XLAGPU_INVALID("it has no .ptx files");
  xlagpu_error_destroy(best.reason);
  return error;
}

static xlagpu_error *pair_folder(xlagpu_loader *loader, const char *folder, bool is_needed) {
  listing files = {.folder = folder};
  int count = scandir(folder, &files.entries, is_wanted, compare_entries);
  char text[128];
  xlagpu_error *error =
      count < 0 ? xlagpu_error_create(XLAGPU_NOT_FOUND, "%s", strerror_r(errno, text, sizeof text))
                : NULL;
  files.count = error ? 0 : count;
  if (!error && is_needed) error = choose_set(loader, &files);
  for (size_t i = 0; i < files.count; i++) free(files.entries[i]);
  free(files.entries);
  return error ? xlagpu_error_wrap(error, "PTX folder %s", folder) : NULL;
}

static xlagpu_error *pair_export(xlagpu_loader *loader) {
  xlagpu_pairing pairing;
  xlagpu_error *error = xlagpu_ptx_pair(loader, loader->export.ptx, loader->export.ptx_count, true,
                                        &loader->scratch, &pairing);
  return error ? xlagpu_error_wrap(error, "the export's PTX")
               : xlagpu_pairing_apply(loader, &pairing, true);
}

static bool lacks_ptx(const xlagpu_loader *loader) {
  for (uint32_t i = 0; i < loader->executable->module_count; i++) {
    if (!loader->modules[i].ptx) return true;
  }
  return false;
}

/* Without PTX the cubins may still run, so the error is kept for when they do not. */
static xlagpu_error *go_without(xlagpu_loader *loader, xlagpu_error *reason) {
  if (!reason || xlagpu_error_status(reason) == XLAGPU_RESOURCE_EXHAUSTED) return reason;
  for (uint32_t i = 0; i < loader->executable->module_count; i++) {
    if (loader->module_facts[i].needs_ptx) loader->modules[i].ptx = NULL;
  }
  loader->executable->ptx_is_unconfirmed = false;
  loader->executable->why_no_ptx = xlagpu_keep_text(loader, xlagpu_error_message(reason));
  xlagpu_error_destroy(reason);
  return loader->executable->why_no_ptx ? NULL : xlagpu_error_out_of_memory();
}

xlagpu_error *xlagpu_load_ptx(xlagpu_loader *loader, const char *folder, bool named_by_user) {
  bool is_needed = lacks_ptx(loader);
  if (named_by_user) return pair_folder(loader, folder, is_needed);
  if (!is_needed) return NULL;
  if (loader->export.present) return go_without(loader, pair_export(loader));
  if (folder) return go_without(loader, pair_folder(loader, folder, true));
  loader->executable->why_no_ptx = "it was loaded from memory with no ptx_directory";
  return NULL;
}
