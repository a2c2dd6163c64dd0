#include "cpu/threads.h"

#include "cpu/openmp.h"

namespace pf::cpu {

int threads_for(int64_t pieces, int64_t elements) {
  constexpr int64_t kElementsWorthAThread = 16384;
  const int64_t useful = std::min(pieces, elements / kElementsWorthAThread);
  return useful <= 1 ? 1 : static_cast<int>(std::min<int64_t>(useful, openmp().max_threads()));
}

void run_tasks(int count, const std::function<void(int)>& task) {
  const OpenMp& runtime = openmp();
  auto share = [&] {
    for (int index = runtime.thread_index(); index < count; index += runtime.team_size())
      task(index);
  };
  // The team keeps its full size: resizing it costs more than waking idle threads.
  runtime.parallel([](void* body) { (*static_cast<decltype(share)*>(body))(); }, &share,
                   runtime.max_threads(), 0);
}

bool is_in_task() { return openmp().team_size() > 1; }

}  // namespace pf::cpu
