#include "loader/ptx_check.h"

enum { PARAMETER_RECORD_SIZE = 12, BLOCK_RECORD_SIZE = 12 };

static size_t count_parameters(xlagpu_span header) {
  size_t count = 0;
  while (xlagpu_ptx_skip_past(&header, XLAGPU_SPAN(".param"))) count++;
  return count;
}

static xlagpu_error *check_parameters(xlagpu_span header, xlagpu_span attributes) {
  size_t recorded = 0, declared = count_parameters(header);
  for (xlagpu_span record;
       xlagpu_cubin_take_attribute(&attributes, XLAGPU_CUBIN_PARAMETER, &record);) {
    recorded++;
  }
  if (!recorded || recorded == declared) return NULL;
  return XLAGPU_INVALID("it has %zu parameters, not %zu", declared, recorded);
}

static xlagpu_error *check_block(xlagpu_span header, xlagpu_span attributes) {
  xlagpu_span record, token;
  if (!xlagpu_cubin_take_attribute(&attributes, XLAGPU_CUBIN_REQUIRED_BLOCK, &record) ||
      record.size != BLOCK_RECORD_SIZE) {
    return NULL;
  }
  bool more = xlagpu_ptx_skip_past(&header, XLAGPU_SPAN(".reqntid"));
  for (int i = 0; i < 3; i++) {
    uint64_t size = more && xlagpu_ptx_take_token(&header, &token) ? xlagpu_span_number(token) : 1;
    if (size != xlagpu_little_endian(record.data + 4 * i, 4)) {
      return XLAGPU_INVALID("it needs another block shape");
    }
    more = more && xlagpu_ptx_take_token(&header, &token) && XLAGPU_SPAN_IS(token, ",");
  }
  return NULL;
}

xlagpu_error *xlagpu_ptx_check_interface(const xlagpu_loader *loader, uint32_t kernel,
                                         xlagpu_span text, const xlagpu_ptx_entry *entry) {
  if (!entry->body.size) return XLAGPU_INVALID("it is cut short");
  const xlagpu_cubin *cubin = &loader->module_facts[loader->kernels[kernel].module].cubin;
  const xlagpu_requirements *requirements = &loader->executable->requirements;
  int architecture = xlagpu_ptx_architecture(text);
  /* For a GPU newer than its LLVM, XLA writes PTX for an older one. */
  if (cubin->source_architecture
          ? architecture != cubin->source_architecture
          : !architecture || architecture > requirements->compute_capability) {
    return XLAGPU_INVALID("it is for sm_%d, and the executable for %s", architecture,
                          requirements->architecture);
  }
  const xlagpu_cubin_symbol *symbol = xlagpu_cubin_find(cubin, entry->name);
  if (!symbol) return NULL;
  XLAGPU_RETURN_IF_ERROR(check_parameters(entry->header, symbol->attributes));
  return check_block(entry->header, symbol->attributes);
}
