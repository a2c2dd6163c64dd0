// Paddle's CPU allocator hands out fresh pages for large tensors. Faulting them in 4 KiB at a time
// takes longer than most kernels do.
#pragma once

#include <sys/mman.h>

#include <cstdint>

namespace pf::cpu {

inline void prefer_huge_pages([[maybe_unused]] void* data, [[maybe_unused]] int64_t bytes) {
#ifdef MADV_HUGEPAGE
  constexpr uintptr_t kHugePage = 2 << 20;
  const uintptr_t start = reinterpret_cast<uintptr_t>(data);
  const uintptr_t begin = (start + kHugePage - 1) & -kHugePage, end = (start + bytes) & -kHugePage;
  if (begin < end) madvise(reinterpret_cast<void*>(begin), end - begin, MADV_HUGEPAGE);  // a hint
#endif
}

}  // namespace pf::cpu
