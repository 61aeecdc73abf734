/* The older dynamic slice thunk can carry HLO modules that compute its offsets from a loop's
 * induction variable. XLA runs them on the host at each trip; here they run once, at load. */
#ifndef XLAGPU_LOADER_INDUCTION_H
#define XLAGPU_LOADER_INDUCTION_H

#include "loader/loader.h"

/* Gives the value of one offset module at each of `trip_count` trips, in the scratch arena; or
 * NULL, with a refusal, if that takes too long or more than arithmetic on integer scalars. */
XLAGPU_CHECKED xlagpu_error *xlagpu_induction_tabulate(xlagpu_loader *loader,
                                                       const Xlagpu__InductionModules *modules,
                                                       int64_t module, uint64_t trip_count,
                                                       int64_t **out_values);

#endif
