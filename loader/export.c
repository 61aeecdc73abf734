#include "loader/export.h"

#include <jansson.h>

#include "loader/zip.h"

#define MANIFEST "manifest.json"

enum { FORMAT = 1, MANIFEST_MIB_LIMIT = 16 };

static xlagpu_error *read_names(xlagpu_loader *loader, const json_t *manifest, const char *key,
                                xlagpu_names *out_names) {
  const json_t *list = json_object_get(manifest, key);
  if (!list) return NULL;
  if (!json_is_array(list)) return XLAGPU_INVALID(MANIFEST ": \"%s\" is not a list", key);
  out_names->count = json_array_size(list);
  out_names->items = XLAGPU_ARENA_NEW(&loader->scratch, const char *, out_names->count);
  if (!out_names->items) return xlagpu_error_out_of_memory();
  for (size_t i = 0; i < out_names->count; i++) {
    const char *name = json_string_value(json_array_get(list, i));
    if (!name) return XLAGPU_INVALID(MANIFEST ": item %zu of \"%s\" is not a string", i, key);
    out_names->items[i] = xlagpu_keep_text(loader, name);
    if (!out_names->items[i]) return xlagpu_error_out_of_memory();
  }
  return NULL;
}

static xlagpu_error *read_fields(xlagpu_loader *loader, const json_t *manifest) {
  double format = json_number_value(json_object_get(manifest, "format"));
  if (format > FORMAT) {
    return xlagpu_error_create(XLAGPU_UNIMPLEMENTED,
                               "this export is in format %g, and this xlagpu reads format %d",
                               format, FORMAT);
  }
  if (format != FORMAT) return XLAGPU_INVALID(MANIFEST " has no \"format\" of an xlagpu export");
  xlagpu_export *export = &loader->export;
  const char *name = json_string_value(json_object_get(manifest, "name"));
  export->name = name ? xlagpu_keep_text(loader, name) : NULL;
  if (name && !export->name) return xlagpu_error_out_of_memory();
  XLAGPU_RETURN_IF_ERROR(read_names(loader, manifest, "input_names", &export->input_names));
  return read_names(loader, manifest, "output_names", &export->output_names);
}

static xlagpu_error *read_manifest(xlagpu_loader *loader, xlagpu_span text) {
  if (text.size > (size_t)MANIFEST_MIB_LIMIT << 20) {
    return XLAGPU_PAST_LIMIT(MANIFEST " is past the limit of %d MiB", MANIFEST_MIB_LIMIT);
  }
  text = xlagpu_span_without_prefix(text, XLAGPU_BYTE_ORDER_MARK);
  /* The Python package's part may hold integers of any size, and any string. */
  size_t flags = JSON_DECODE_INT_AS_REAL | JSON_ALLOW_NUL;
  json_error_t problem;
  json_t *manifest = json_loadb((const char *)text.data, text.size, flags, &problem);
  if (!manifest) return XLAGPU_INVALID(MANIFEST ", line %d: %s", problem.line, problem.text);
  xlagpu_error *error = read_fields(loader, manifest);
  json_decref(manifest);
  return error;
}

/* Zipping an unpacked export again often puts it in a folder. */
static size_t find_manifests(const xlagpu_zip *zip, const xlagpu_zip_member **out_member) {
  size_t count = 0;
  for (size_t i = 0; i < zip->member_count; i++) {
    if (strcmp(basename(zip->members[i].name), MANIFEST) != 0) continue;
    *out_member = &zip->members[i];
    count++;
  }
  return count;
}

static xlagpu_error *add_ptx(xlagpu_loader *loader, xlagpu_zip *zip,
                             const xlagpu_zip_member *member) {
  xlagpu_export *export = &loader->export;
  export->ptx =
      xlagpu_arena_grow(&loader->scratch, export->ptx, export->ptx_count, sizeof *export->ptx);
  if (!export->ptx) return xlagpu_error_out_of_memory();
  xlagpu_named_text *file = &export->ptx[export->ptx_count++];
  file->name = member->name;
  return xlagpu_zip_read(zip, member, loader->storage, &file->text);
}

static xlagpu_error *read_members(xlagpu_loader *loader, xlagpu_zip *zip,
                                  xlagpu_span *out_executable) {
  const xlagpu_zip_member *manifest = NULL, *executable = NULL;
  size_t count = find_manifests(zip, &manifest);
  if (count > 1) return XLAGPU_INVALID("this zip archive holds %zu exports; unpack it", count);
  if (!manifest) {
    return XLAGPU_INVALID(
        "this zip archive (an .npz?) is not an xlagpu export: it has no " MANIFEST);
  }
  xlagpu_span text, folder = xlagpu_span_of(manifest->name);
  folder.size -= strlen(MANIFEST);
  XLAGPU_RETURN_IF_ERROR(xlagpu_zip_read(zip, manifest, loader->storage, &text));
  XLAGPU_RETURN_IF_ERROR(read_manifest(loader, text));
  for (const xlagpu_zip_member *member = zip->members; member < zip->members + zip->member_count;
       member++) {
    xlagpu_span name = xlagpu_span_of(member->name);
    if (!xlagpu_span_starts_with(name, folder)) continue;
    name = xlagpu_span_after(name, folder.size);
    if (xlagpu_span_equals(name, XLAGPU_SPAN("exec.pb"))) {
      if (executable) return XLAGPU_INVALID("the export holds more than one exec.pb");
      executable = member;
    } else if (xlagpu_span_starts_with(name, XLAGPU_SPAN("exec.ptx/")) &&
               xlagpu_span_ends_with(name, XLAGPU_SPAN(".ptx"))) {
      XLAGPU_RETURN_IF_ERROR(add_ptx(loader, zip, member));
    }
  }
  if (!executable) return XLAGPU_INVALID("the export has no exec.pb");
  return xlagpu_zip_read(zip, executable, loader->storage, out_executable);
}

xlagpu_error *xlagpu_export_open(xlagpu_loader *loader, xlagpu_span archive,
                                 xlagpu_span *out_executable) {
  if (loader->export.present) return XLAGPU_INVALID("the export holds another export");
  loader->export.present = true;
  xlagpu_zip zip;
  xlagpu_error *error = xlagpu_zip_open(&zip, archive, &loader->scratch);
  if (!error) error = read_members(loader, &zip, out_executable);
  xlagpu_zip_close(&zip);
  return error;
}
