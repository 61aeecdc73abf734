/* The device buffers, staging memory and stream behind xlagpu_call_run. */
#ifndef XLAGPU_RUNTIME_HOST_RUN_H
#define XLAGPU_RUNTIME_HOST_RUN_H

#include "xlagpu/xlagpu.h"

typedef struct xlagpu_host_run xlagpu_host_run;

/* The device has been entered. */
void xlagpu_host_run_destroy(xlagpu_host_run *run, const xlagpu_device *device);

#endif
