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
  unsigned char in_memory = 0;
  if (begin >= end || mincore(reinterpret_cast<void*>(end - kHugePage), 1, &in_memory) != 0) return;
  if (in_memory & 1) return;  // the allocator has handed out used pages
  madvise(reinterpret_cast<void*>(begin), end - begin, MADV_HUGEPAGE);  // a hint
#ifdef MADV_POPULATE_WRITE
  // The ends cannot have huge pages, but can be faulted in at one go.
  const uintptr_t first_page = start & -uintptr_t{4096};
  madvise(reinterpret_cast<void*>(first_page), begin - first_page, MADV_POPULATE_WRITE);
  madvise(reinterpret_cast<void*>(end), start + bytes - end, MADV_POPULATE_WRITE);
#endif
#endif
}

}  // namespace pf::cpu
