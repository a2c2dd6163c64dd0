#include "cpu/threads.h"

#include <omp.h>

namespace pf::cpu {

int threads_for(int64_t pieces, int64_t elements) {
  constexpr int64_t kElementsWorthAThread = 16384;
  const int64_t useful = std::min(pieces, elements / kElementsWorthAThread);
  return useful <= 1 ? 1 : static_cast<int>(std::min<int64_t>(useful, omp_get_max_threads()));
}

void run_tasks(int count, const std::function<void(int)>& task) {
  // The team keeps its full size: resizing it costs more than waking idle threads.
#pragma omp parallel for schedule(static, 1) num_threads(omp_get_max_threads())
  for (int index = 0; index < count; ++index) task(index);
}

}  // namespace pf::cpu
