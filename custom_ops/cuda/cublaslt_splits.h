// Into how many parts cuBLASLt may split a sum of k terms.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>

namespace pf::cuda {

// Some kernels that split the inner axis drop its end where the whole blocks divide evenly among
// the parts: https://github.com/facebookexperimental/triton/pull/2767
inline bool may_drop_terms(int32_t parts, int64_t k) {
  constexpr int64_t kBlock = 64;
  const int64_t left = parts > 1 ? k % (kBlock * parts) : 0;
  return left > 0 && left < std::max<int64_t>(kBlock, parts);
}

// Fewer parts, unless that halves them; then somewhat more.
inline std::optional<int32_t> nearby_safe_split(int32_t parts, int64_t k) {
  for (int32_t fewer = parts - 1; 2 * fewer > parts; --fewer) {
    if (!may_drop_terms(fewer, k)) return fewer;
  }
  for (int32_t more = parts + 1; more <= 2 * parts + 3; ++more) {
    if (!may_drop_terms(more, k)) return more;
  }
  return {};
}

// As a count of terms, for a result so small that all parts run at once. The figures are fitted to
// the times of random shapes on Hopper.
inline int64_t split_sum_time(int32_t parts, int64_t k) {
  constexpr int kSecondLaunch = 128, kPart = 8;
  return parts > 1 ? k / parts + kSecondLaunch + kPart * parts : k;
}

}  // namespace pf::cuda
