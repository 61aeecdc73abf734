/* Every function that xlagpu or an embedding application calls exists and succeeds. The other
 * files replace those that have a result to give or a kind to be counted under. */
#include "bench/null_driver/null_driver.h"
#include "driver_api/functions.h"
#include "driver_api/host_functions.h"

#define X(symbol, parameters) __attribute__((weak)) NULL_DRIVER_DOES_NOTHING(OTHER, symbol)
DRIVER_API_STREAM_FUNCTIONS(X)
DRIVER_API_GRAPH_FUNCTIONS(X)
DRIVER_API_HOST_FUNCTIONS(X)
