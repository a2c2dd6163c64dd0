// Threading. The pool and its size are Paddle's own: OMP_NUM_THREADS or the predictor's setting.
#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>

namespace pf::cpu {

// How many threads pay off for `pieces` independent pieces that touch `elements` values in all.
int threads_for(int64_t pieces, int64_t elements);

// Calls task(0) ... task(count - 1) side by side. A task must not throw.
void run_tasks(int count, const std::function<void(int)>& task);

// Whether the caller is one of several tasks that run side by side.
bool is_in_task();

// Calls body(part, begin, end) for `parts` even shares of [0, size).
template <typename Body>
void parallel_for(int parts, int64_t size, const Body& body) {
  if (parts == 1) return body(0, int64_t{0}, size);
  const auto edge = [=](int part) {
    return size / parts * part + std::min<int64_t>(part, size % parts);
  };
  run_tasks(parts, [&](int part) { body(part, edge(part), edge(part + 1)); });
}

}  // namespace pf::cpu
