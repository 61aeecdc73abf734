#include <math.h>

#include "tests/emulator/support.h"

TestSuite(memory, .init = start);

Test(memory, is_aligned_poisoned_and_not_reused) {
  CUdeviceptr first = 0, second = 0;
  float value = 0;
  OK(cuMemAlloc_v2(&first, 100));
  OK(cuMemcpyDtoH_v2(&value, first + 96, 4));
  cr_expect(isnan(value));
  OK(cuMemFree_v2(first));
  OK(cuMemAlloc_v2(&second, 100));
  cr_expect(first % 256 == 0 && second % 256 == 0 && second > first + 4096);
  cr_expect_eq(xlagpu_emulator_allocated_bytes(), 100);
  INVALID(cuMemFree_v2(first), "already");
  INVALID(cuMemFree_v2(second + 4), "did not come from");
  INVALID(cuMemAlloc_v2(&first, 0), "empty");
  FAILS(cuMemAlloc_v2(&first, SIZE_MAX), OUT_OF_MEMORY, "are free");
}

Test(memory, transfers_are_checked_at_the_call) {
  CUdeviceptr block = 0;
  char host[32] = {0};
  OK(cuMemAlloc_v2(&block, 16));
  INVALID(cuMemcpyHtoD_v2(block + 1, host, 16), "leaves its allocation");
  INVALID(cuMemcpyHtoD_v2(block + 16, host, 1), "in no allocation");
  INVALID(cuMemcpyHtoD_v2((uintptr_t)host, host + 16, 4), "no device address");
  INVALID(cuMemcpyDtoH_v2((void *)block, block + 8, 4), "no host address");
  INVALID(cuMemcpyDtoD_v2(block, block + 7, 8), "overlap");
  INVALID(cuMemsetD32_v2(block + 2, 0, 1), "not aligned");
  OK(cuMemcpyDtoD_v2(block, block + 8, 8));
  OK(cuMemsetD16_v2(block, 0x0201, 7));
  OK(cuMemcpyDtoH_v2(host, block + 11, 4));
  cr_expect_str_eq(host, "\x02\x01\x02\xff");
}

Test(memory, pageable_is_read_at_the_call_and_pinned_later) {
  const CUdeviceptr word = new_word(0);
  unsigned pageable = 1, *pinned = NULL;
  OK(cuMemAllocHost_v2((void **)&pinned, 4));
  OK(cuMemcpyHtoDAsync_v2(word, &pageable, 4, main_stream));
  pageable = 2;
  cr_expect_eq(read_word(word), 1);
  *pinned = 3;
  OK(cuMemcpyHtoDAsync_v2(word, pinned, 4, main_stream));
  *pinned = 4;
  cr_expect_eq(read_word(word), 4);

  OK(cuMemHostRegister_v2(&pageable, 4, 0));
  OK(cuMemcpyDtoHAsync_v2(&pageable, word, 4, main_stream));
  cr_expect_eq(pageable, 2);
  OK(cuStreamSynchronize(main_stream));
  cr_expect_eq(pageable, 4);
}

Test(memory, blocking_upload_may_return_before_the_data_arrives) {
  const CUdeviceptr word = new_word(0);
  OK(cuMemcpyHtoD_v2(word, &(unsigned){1}, 4));
  cr_expect_eq(read_word(word), 0);
  OK(cuStreamSynchronize(NULL));
  cr_expect_eq(read_word(word), 1);
}

Test(memory, freeing_under_queued_work_faults) {
  const CUdeviceptr word = new_word(0);
  OK(cuMemsetD8Async(word, 1, 4, main_stream));
  OK(cuMemFree_v2(word));
  FAILS(cuStreamSynchronize(main_stream), ILLEGAL_ADDRESS, "freed before");
}
