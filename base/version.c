#include "xlagpu/xlagpu.h"

const char *xlagpu_version(void) { return XLAGPU_VERSION; }
