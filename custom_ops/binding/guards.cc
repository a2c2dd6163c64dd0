#include "binding/guards.h"

#include <cstdlib>
#include <cstring>

#ifdef PF_WITH_CUDA
#include "cuda/bytes.h"
#endif

namespace pf::binding {
namespace {

constexpr char kPoison = -1;

void poison([[maybe_unused]] const Context& context, char* data, int64_t bytes) {
#ifdef PF_WITH_CUDA
  if (context.on_cuda) return cuda::fill_bytes(context, data, kPoison, bytes);
#endif
  std::memset(data, kPoison, bytes);
}

void read([[maybe_unused]] const Context& context, const char* from, std::string& to) {
#ifdef PF_WITH_CUDA
  if (context.on_cuda) return cuda::copy_bytes(context, from, to.data(), to.size());
#endif
  std::memcpy(to.data(), from, to.size());
}

}  // namespace

bool Guards::are_on() {
  static const char* const setting = std::getenv("PADDLE_FUSED_GUARDS");
  static const bool on = setting && std::string_view(setting) == "1";
  return on;
}

std::shared_ptr<phi::Allocation> Guards::inside(const Context& context,
                                                const std::shared_ptr<phi::Allocation>& whole,
                                                int64_t bytes) {
  char* const start = static_cast<char*>(whole->ptr());
  poison(context, start, bytes + 2 * kBytes);
  guards_.insert(guards_.end(), {start, start + kBytes + bytes});
  return part_of(whole, start + kBytes, bytes, whole->place());
}

void Guards::check(const Context& context) const {
  for (size_t i = 0; i < guards_.size(); ++i) {
    std::string found(kBytes, 0);
    read(context, guards_[i], found);
    if (found.find_first_not_of(kPoison) != found.npos)
      throw std::runtime_error(
          message("a kernel wrote ", i % 2 ? "after" : "before", " its buffer ", i / 2));
  }
}

}  // namespace pf::binding
