/* What XLA asks of the CUDA runtime and of NVML, whose real libraries need a real driver. To them,
 * too, 0 is success. CMakeLists.txt builds this under the name of each. */
#include <stdio.h>

#include "bench/null_driver/null_driver.h"

NULL_DRIVER_ANSWERS(cudaGetDeviceCount, int, 1)
NULL_DRIVER_ANSWERS(cudaRuntimeGetVersion, int, RUNTIME_VERSION)
NULL_DRIVER_DOES_NOTHING(OTHER, cudaPeekAtLastError)
NULL_DRIVER_DOES_NOTHING(OTHER, nvmlInit_v2)
NULL_DRIVER_DOES_NOTHING(OTHER, nvmlShutdown)

NULL_DRIVER_FUNCTION(nvmlSystemGetDriverVersion, char *out_version, unsigned size) {
  snprintf(out_version, size, "580.0.0");
  return null_driver_count(NULL_DRIVER_OTHER);
}
