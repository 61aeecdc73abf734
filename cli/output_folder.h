/* Writing 0.npy, 1.npy ... so that a folder gets all of them or stays as it was. */
#ifndef CLI_OUTPUT_FOLDER_H
#define CLI_OUTPUT_FOLDER_H

#include "source.h"

/* Before the run, and changing nothing: refuses a folder that cannot be written, one where outputs
 * would replace or shadow what the run reads, and one where older outputs would outlast them. */
bool output_folder_check(const char *path, size_t output_count, const array_source *inputs,
                         const array_source *expected);

bool output_folder_write(const char *path, const host_array *outputs, size_t count);

#endif
