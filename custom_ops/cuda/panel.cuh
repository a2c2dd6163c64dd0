// Copies a matrix through shared memory, one panel after another.
#pragma once

#include "core/problems.h"
#include "cuda/pack.cuh"

namespace pf::cuda {

inline constexpr int kLongestPanelWalk = 1 << 30;

// Vectors change places within a row, so that a fragment's rows spread over the
// banks: padded rows would slow the copies down.
struct Panel {
  int offset, rows, vectors;
  int spread;  // the vectors that a fragment reads side by side

  PF_INLINE int end() const { return offset + rows * vectors * kVectorBytes; }
  PF_DEVICE int place(int row, int vector) const {
    const int per_line = min(vectors, 8);
    return offset + (row * vectors + (vector ^ (row * spread * per_line >> 3 & per_line - 1))) *
                        kVectorBytes;
  }
};

// One thread's part in copying a matrix, stage by stage. Zeros stand in past its ends.
template <typename T, bool kAlongRows>
class PanelCopier {
 public:
  // The panels start at row or column `first`, and go on along the other axis.
  PF_DEVICE PanelCopier(const Matrix& matrix, const Panel& panel, int64_t first)
      : panel_(panel),
        row_(threadIdx.x / panel.vectors),
        vector_(threadIdx.x % panel.vectors),
        row_step_(blockDim.x / panel.vectors) {
    const int64_t row = (kAlongRows ? first : 0) + row_,
                  col = (kAlongRows ? 0 : first) + vector_ * kPerVector<T>;
    from_ = static_cast<const T*>(matrix.data) + row * matrix.pitch + col;
    stride_ = row_step_ * matrix.pitch;
    advance_ = kAlongRows ? panel.vectors * kPerVector<T> : panel.rows * matrix.pitch;
    rows_left_ = min(matrix.rows - row, int64_t{kLongestPanelWalk}),
    cols_left_ = min(matrix.cols - col, int64_t{kLongestPanelWalk});
  }

  // Starts copying the next panel, of which a thread takes kCount vectors at a time.
  template <int kCount>
  PF_DEVICE void start(char* stage, int rows) {
    const uint32_t to = __cvta_generic_to_shared(stage);
    const T* from = from_;
    for (int first = 0; first < rows; first += kCount * row_step_) {
#pragma unroll
      for (int i = 0; i < kCount; ++i, from += stride_) {
        const int down = first + i * row_step_;
        if (row_ + down >= rows) break;
        asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(
                         to + panel_.place(row_ + down, vector_)),
                     "l"(from), "r"(cols_left_ > 0 && down < rows_left_ ? kVectorBytes : 0));
      }
    }
    skip(1);
  }

  PF_DEVICE void skip(int panels) {
    from_ += panels * advance_;
    kAlongRows ? cols_left_ -= panels * panel_.vectors * kPerVector<T>
               : rows_left_ -= panels * panel_.rows;
  }

  // Brings the first panels along the rows to the second-level cache.
  PF_DEVICE void prefetch(int panels) const {
    for (int step = 0; step < panels && vector_ % 2 == 0; ++step) {
      const int cols_left = cols_left_ - step * advance_,
                rows_left = min(rows_left_, panel_.rows - row_);
      const T* from = from_ + step * advance_;
      for (int down = 0; cols_left > 0 && down < rows_left; down += row_step_, from += stride_)
        prefetch_to_l2(from);
    }
  }

 private:
  const Panel& panel_;
  const int row_, vector_, row_step_;
  const T* from_;
  int64_t stride_, advance_;
  int rows_left_, cols_left_;
};

}  // namespace pf::cuda
