// With PADDLE_FUSED_GUARDS=1, each buffer starts out as NaN and lies between two guards. That shows
// what a kernel leaves unwritten or overruns, which pooled memory hides from the sanitizers.
#pragma once

#include <vector>

#include "binding/views.h"
#include "core/context.h"

namespace pf::binding {

class Guards {
 public:
  static bool are_on();
  static constexpr int64_t kBytes = 512;  // of each guard

  // Poisons `whole`, and returns the `bytes` of it that lie between the guards.
  std::shared_ptr<phi::Allocation> inside(const Context& context,
                                          const std::shared_ptr<phi::Allocation>& whole,
                                          int64_t bytes);

  // Waits for the kernels, and throws if a guard has changed.
  void check(const Context& context) const;

 private:
  std::vector<const char*> guards_;
};

}  // namespace pf::binding
