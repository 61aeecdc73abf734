/* The prototypes of the Driver API functions that the emulator exports. */
#ifndef EMULATOR_DRIVER_H
#define EMULATOR_DRIVER_H

#include "driver_api/functions.h"
#include "driver_api/host_functions.h"
#include "driver_api/types.h"

#define DECLARE_DRIVER_FUNCTION(symbol, parameters) \
  __attribute__((visibility("default"))) CUresult symbol parameters;
DRIVER_API_STREAM_FUNCTIONS(DECLARE_DRIVER_FUNCTION)
DRIVER_API_GRAPH_FUNCTIONS(DECLARE_DRIVER_FUNCTION)
DRIVER_API_HOST_FUNCTIONS(DECLARE_DRIVER_FUNCTION)
#undef DECLARE_DRIVER_FUNCTION

#endif
