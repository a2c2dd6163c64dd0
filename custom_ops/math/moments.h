// A mean and a sum of squared deviations from one pass over the values.
#pragma once

#include "core/portable.h"

namespace pf {

// Deviations are taken from a guess, such as one of the values. Where the guess proves an outlier,
// the result is imprecise, and the caller sums again with this mean as its guess.
template <typename T>
struct Moments {
  T mean, squares;
  bool imprecise;

  // `sums` holds the deviations' sum and their squares' sum. `share` is one over their number, or
  // zero to keep the guess as the mean.
  PF_INLINE Moments(T guess, Pair<T> sums, T share) {
    constexpr T kMostCancellation = 8;
    const T correction = share == 0 ? 0 : sums.first * share;
    mean = guess + correction;
    squares = share == 0 ? sums.second : sums.second - correction * sums.first;
    imprecise = sums.second > kMostCancellation * squares;
  }
};

}  // namespace pf
