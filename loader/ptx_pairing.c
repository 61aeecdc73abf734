#include "loader/ptx_pairing.h"

#include "loader/ptx_check.h"

/* A kernel's definition in one of the files. */
typedef struct definition {
  const xlagpu_named_text *file;
  xlagpu_ptx_entry entry;
  size_t previous; /* Another of that name, or XLAGPU_ABSENT. */
} definition;

typedef struct catalogue {
  definition *definitions;
  size_t count;
  xlagpu_table latest_by_name;
} catalogue;

/* As editors and checkouts leave it: without a byte order mark, and up to any NUL. */
static xlagpu_span clean_text(xlagpu_span text) {
  xlagpu_span before = {0};
  text = xlagpu_span_without_prefix(text, XLAGPU_BYTE_ORDER_MARK);
  xlagpu_span_take_until(&text, '\0', &before);
  return before;
}

static xlagpu_error *add_file(catalogue *known, const xlagpu_named_text *file,
                              xlagpu_arena *arena) {
  xlagpu_span rest = clean_text(file->text);
  for (xlagpu_ptx_entry entry; xlagpu_ptx_take_entry(&rest, &entry);) {
    known->definitions =
        xlagpu_arena_grow(arena, known->definitions, known->count, sizeof *known->definitions);
    size_t *latest = xlagpu_table_slot(&known->latest_by_name, entry.name);
    if (!known->definitions || !latest) return xlagpu_error_out_of_memory();
    known->definitions[known->count] = (definition){file, entry, *latest};
    *latest = known->count++;
  }
  return NULL;
}

static xlagpu_error *check(xlagpu_loader *loader, uint32_t kernel, const definition *candidate,
                           bool trusted, bool *out_confirmed) {
  *out_confirmed = trusted;
  xlagpu_error *error =
      xlagpu_ptx_check_interface(loader, kernel, candidate->file->text, &candidate->entry);
  if (!error && !trusted)
    error = xlagpu_ptx_check_code(loader, kernel, candidate->file->text, &candidate->entry,
                                  out_confirmed);
  if (!error) return NULL;
  return xlagpu_error_wrap(error, "kernel %.200s in %s is not this executable's",
                           loader->kernels[kernel].name, candidate->file->name);
}

static xlagpu_error *pair_kernel(xlagpu_loader *loader, const catalogue *known, uint32_t kernel,
                                 bool trusted, xlagpu_pairing *pairing) {
  const char *name = loader->kernels[kernel].name;
  size_t next = xlagpu_table_get(&known->latest_by_name, xlagpu_span_of(name));
  if (next == XLAGPU_ABSENT || !known->count)
    return XLAGPU_INVALID("no file defines kernel %.200s", name);
  pairing->progress++;
  const xlagpu_named_text *chosen = NULL;
  xlagpu_error *mismatch = NULL;
  for (; next != XLAGPU_ABSENT; next = known->definitions[next].previous) {
    const definition *candidate = &known->definitions[next];
    if (chosen && xlagpu_span_equals(chosen->text, candidate->file->text)) continue;
    xlagpu_error_destroy(mismatch);
    bool confirmed;
    mismatch = check(loader, kernel, candidate, trusted, &confirmed);
    if (xlagpu_error_status(mismatch) == XLAGPU_RESOURCE_EXHAUSTED) return mismatch;
    if (mismatch) continue;
    if (chosen) {
      return XLAGPU_INVALID("%s and %s both define kernel %.200s, and differ",
                            candidate->file->name, chosen->name, name);
    }
    chosen = candidate->file;
    pairing->is_unconfirmed |= !confirmed;
  }
  if (!chosen) return mismatch;
  xlagpu_error_destroy(mismatch);
  pairing->progress++;
  xlagpu_span *text = &pairing->texts[loader->kernels[kernel].module];
  if (text->size && text->data != chosen->text.data) {
    return XLAGPU_INVALID("kernel %.200s is in another file than the rest of its module", name);
  }
  *text = chosen->text;
  return NULL;
}

xlagpu_error *xlagpu_ptx_pair(xlagpu_loader *loader, const xlagpu_named_text *files, size_t count,
                              bool trusted, xlagpu_arena *arena, xlagpu_pairing *out_pairing) {
  const xlagpu_executable *executable = loader->executable;
  *out_pairing =
      (xlagpu_pairing){.texts = XLAGPU_ARENA_NEW(arena, xlagpu_span, executable->module_count)};
  if (!out_pairing->texts) return xlagpu_error_out_of_memory();
  catalogue known = {0};
  xlagpu_error *error = NULL;
  for (size_t i = 0; i < count && !error; i++) error = add_file(&known, &files[i], arena);
  for (uint32_t i = 0; i < executable->kernel_count && !error; i++) {
    if (!loader->module_facts[loader->kernels[i].module].needs_ptx) continue;
    error = pair_kernel(loader, &known, i, trusted, out_pairing);
  }
  xlagpu_table_release(&known.latest_by_name);
  return error;
}

xlagpu_error *xlagpu_pairing_apply(xlagpu_loader *loader, const xlagpu_pairing *pairing,
                                   bool are_kept) {
  loader->executable->ptx_is_unconfirmed = pairing->is_unconfirmed;
  for (uint32_t i = 0; i < loader->executable->module_count; i++) {
    xlagpu_span text = clean_text(pairing->texts[i]);
    if (!text.size) continue;
    loader->modules[i].ptx =
        are_kept ? (const char *)text.data : xlagpu_arena_copy(loader->kept, text.data, text.size);
    if (!loader->modules[i].ptx) return xlagpu_error_out_of_memory();
  }
  return NULL;
}

bool xlagpu_pairing_is_applied(const xlagpu_loader *loader, const xlagpu_pairing *pairing) {
  for (uint32_t i = 0; i < loader->executable->module_count; i++) {
    xlagpu_span text = clean_text(pairing->texts[i]);
    if (text.size && !xlagpu_span_equals(text, xlagpu_span_of(loader->modules[i].ptx)))
      return false;
  }
  return true;
}
