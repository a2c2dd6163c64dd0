// The OpenMP runtime that oneDNN uses. Once another package, such as PyTorch, brings a second one,
// the order of imports decides which a library is bound to. If ours were not oneDNN's, each of our
// threads would start a team of its own.
#pragma once

namespace pf::cpu {

struct OpenMp {
  void (*parallel)(void (*body)(void*), void* argument, unsigned threads, unsigned flags);
  int (*max_threads)();
  int (*team_size)();
  int (*thread_index)();
};

const OpenMp& openmp();

}  // namespace pf::cpu
