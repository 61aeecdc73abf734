#ifndef EMULATOR_PTX_MACHINE_TEAM_H
#define EMULATOR_PTX_MACHINE_TEAM_H

#include "emulator/ptx/machine/machine.h"

static inline uint64_t ptx_volume(const uint32_t shape[3]) {
  return (uint64_t)shape[0] * shape[1] * shape[2];
}

static inline uint32_t ptx_warp_count(const ptx_launch *launch) {
  return (ptx_volume(launch->block) + PTX_LANES - 1) / PTX_LANES;
}

static inline const uint32_t *ptx_team_shape(const ptx_kernel *kernel, const ptx_launch *launch) {
  static const uint32_t alone[3] = {1, 1, 1};
  return kernel->function->traits & PTX_MEETS_CLUSTER ? launch->cluster : alone;
}

/* Fills a zeroed team. False means out of memory. */
bool ptx_team_create(ptx_team *team, const ptx_kernel *kernel, const ptx_launch *launch,
                     const ptx_device *device);
void ptx_team_destroy(ptx_team *team);

/* Runs one team's worth of the grid. A fault jumps to team->failure. */
void ptx_team_run(ptx_team *team, uint64_t number);

#endif
