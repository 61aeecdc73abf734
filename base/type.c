#include "xlagpu/xlagpu.h"

typedef struct type_info {
  const char *name;
  unsigned bits;
} type_info;

static const type_info types[] = {
    [XLAGPU_PRED] = {"bool", 8},
    [XLAGPU_S1] = {"int1", 1},
    [XLAGPU_S2] = {"int2", 2},
    [XLAGPU_S4] = {"int4", 4},
    [XLAGPU_S8] = {"int8", 8},
    [XLAGPU_S16] = {"int16", 16},
    [XLAGPU_S32] = {"int32", 32},
    [XLAGPU_S64] = {"int64", 64},
    [XLAGPU_U1] = {"uint1", 1},
    [XLAGPU_U2] = {"uint2", 2},
    [XLAGPU_U4] = {"uint4", 4},
    [XLAGPU_U8] = {"uint8", 8},
    [XLAGPU_U16] = {"uint16", 16},
    [XLAGPU_U32] = {"uint32", 32},
    [XLAGPU_U64] = {"uint64", 64},
    [XLAGPU_F4E2M1FN] = {"float4_e2m1fn", 4},
    [XLAGPU_F6E2M3FN] = {"float6_e2m3fn", 6},
    [XLAGPU_F6E3M2FN] = {"float6_e3m2fn", 6},
    [XLAGPU_F8E3M4] = {"float8_e3m4", 8},
    [XLAGPU_F8E4M3] = {"float8_e4m3", 8},
    [XLAGPU_F8E4M3B11FNUZ] = {"float8_e4m3b11fnuz", 8},
    [XLAGPU_F8E4M3FN] = {"float8_e4m3fn", 8},
    [XLAGPU_F8E4M3FNUZ] = {"float8_e4m3fnuz", 8},
    [XLAGPU_F8E5M2] = {"float8_e5m2", 8},
    [XLAGPU_F8E5M2FNUZ] = {"float8_e5m2fnuz", 8},
    [XLAGPU_F8E5M3FNU] = {"float8_e5m3fnu", 8},
    [XLAGPU_F8E8M0FNU] = {"float8_e8m0fnu", 8},
    [XLAGPU_BF16] = {"bfloat16", 16},
    [XLAGPU_F16] = {"float16", 16},
    [XLAGPU_F32] = {"float32", 32},
    [XLAGPU_F64] = {"float64", 64},
    [XLAGPU_C64] = {"complex64", 64},
    [XLAGPU_C128] = {"complex128", 128},
};

static type_info look_up(xlagpu_type type) {
  return (size_t)type < sizeof types / sizeof *types ? types[type] : (type_info){0};
}

const char *xlagpu_type_name(xlagpu_type type) { return look_up(type).name; }

unsigned xlagpu_type_bits(xlagpu_type type) { return look_up(type).bits; }

size_t xlagpu_type_size(xlagpu_type type) { return (look_up(type).bits + 7) / 8; }
