// A product of floats, tile by tile, so that an epilogue finds each tile in cache.
#pragma once

#include <functional>

#include "core/problems.h"
#include "cpu/rows.h"

namespace pf::cpu {

struct Tile {
  int64_t row, rows, col, cols;
};

struct Tiling {
  int64_t height, width, down, across;
};

// T is the accumulator type. Sums are made in `home` if it has that type, and else in a spare.
template <typename T>
class ProductTiles {
 public:
  const int threads;

  ProductTiles(Context& context, const Product& product, Buffer home, int64_t home_pitch);

  // A thread always gets the same tiles, in the same order.
  void each(
      const std::function<void(int thread, const Tile&, T* sums, int64_t pitch)>& finish) const;

 private:
  const Product& p_;
  const Buffer home_;
  const int64_t home_pitch_;
  const Tiling tiling_;
  const int64_t depth_;
  const Spares<T> tiles_, a_spares_, b_spares_;
};

// a @ b as one call of the library, for operands and a result of the accumulator type.
template <typename T>
void multiply_whole(const Product& product);

}  // namespace pf::cpu
