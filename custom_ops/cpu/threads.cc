#include "cpu/threads.h"

#include <omp.h>

// The versions that oneDNN asks for, so that both get the same runtime when another package, such
// as PyTorch, has loaded its own first. In two runtimes, each of our threads would start a team.
asm(".symver GOMP_parallel, GOMP_parallel@GOMP_4.0");
asm(".symver omp_get_max_threads, omp_get_max_threads@OMP_1.0");
asm(".symver omp_get_num_threads, omp_get_num_threads@OMP_1.0");
asm(".symver omp_get_thread_num, omp_get_thread_num@OMP_1.0");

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

bool is_in_task() { return omp_get_num_threads() > 1; }

}  // namespace pf::cpu
